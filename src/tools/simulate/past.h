/* past.h - this machine's own past jobs, and a replay of them under some configuration. */
#pragma once

#include "config/config.h"
#include "model/job.h"
#include "tools/simulate/request.h"

/* What many jobs have in common. */
struct past_kind {
    char *user;
    int64_t uid, max_running;
    int priority;
    bool attached;
    struct needs needs;
};

struct past_job {
    int64_t id, submission;
    const struct past_kind *kind;
    int64_t ready_at, run_ms;
    int64_t waited_ms; /* in fact */
};

/* Starts as { 0 }. */
struct past {
    struct past_kind *kinds;
    size_t n_kinds;
    struct past_job *jobs; /* by when they were ready */
    size_t n_jobs;
    bool cut; /* there were more */
};

/* From the result of the `history` operation. */
int past_read(const json_t *json, struct past *ret, struct error *err);
void past_free(struct past *past);

/* What became of a job in a replay. */
struct job_result {
    int64_t waited_ms; /* from ready to ended, less its own run time; -1 if it was refused */
    int preemptions;
};

/* Takes `machine`. Each kind's jobs go to its entry of `projects`, which may be NULL. `ret` has an
 * entry for each job. */
int past_replay(const struct past *past, char *const *projects, struct machine *machine,
                struct sched_settings settings, struct job_result *ret, struct error *err);

/* what_if.c: prints each project's waits, for the same past jobs under two configurations. */
int what_if(const struct request *request, struct error *err);
