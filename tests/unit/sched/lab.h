/* lab.h - a scheduler with projects, whose evicted jobs exit when told to. */
#pragma once

#include "machines.h"

enum { LAB_JOBS_MAX = 128 };
#define NONE (-1) /* as a quota: left out */

/* Jobs are numbered from 1. */
struct lab {
    struct machine *machine; /* until lab_open() */
    struct sched_settings settings;
    struct sched *sched;
    int64_t now, wake_at, last_id, user;
    int priority;
    bool slow_to_exit; /* otherwise the evicted exit at once */
    int evictions, pauses;
    struct lab_job {
        const char *project;
        enum job_state state;
        int attempt, first_card;
        bool evicted;
    } jobs[LAB_JOBS_MAX];
};

#define AUTO_LAB AUTO(lab_free)

struct lab lab_new(int64_t cpus, size_t cards);
void lab_free(struct lab *lab);

/* With a quota of cards. `parent` is 0, or what an earlier call returned. */
size_t lab_department(struct lab *lab, const char *name, size_t parent, int64_t cards);
size_t lab_project(struct lab *lab, const char *name, size_t parent, int64_t cards);
struct quota_node *lab_node(struct lab *lab, size_t node);
size_t lab_cards(const struct lab *lab);
/* Returns the dimension. */
size_t lab_model(struct lab *lab, const char *name);
void lab_open(struct lab *lab);

/* Returns what sched_apply() does, and makes no pass. */
int lab_apply(struct lab *lab, struct sched_event event, struct error *err);
/* Until no evicted job is left to exit. */
void lab_settle(struct lab *lab);

int lab_queue(struct lab *lab, const char *project, struct needs needs, struct error *err);
/* Each is followed by lab_settle(). The first returns the id of the last. */
int64_t lab_submit(struct lab *lab, const char *project, int count, struct needs needs);
void lab_end(struct lab *lab, int64_t id);
void lab_wait_until(struct lab *lab, int64_t time);

int lab_running(const struct lab *lab, const char *project);
enum reason_code lab_reason(const struct lab *lab, int64_t id);

#define GPUS(count) ((struct needs){ .cpu_milli = 1000, .gpus = (count) })
#define CPUS(count) ((struct needs){ .cpu_milli = INT64_C(1000) * (count) })
