/* timeline.h - plays planned jobs through a scheduler, and stores what a daemon would. */
#pragma once

#include "machines.h"

enum { TIMELINE_JOBS_MAX = 400, TIMELINE_MEMOS_MAX = 1024 };

/* Its id is its position, from 1. Jobs are planned in order of arrival. */
struct planned {
    int64_t arrives_at, length;
    struct needs needs;
    struct rules rules;
    struct sched_job told; /* as a restart would restore it */
    struct grant grant;
    int64_t first_started_at, ends_at;
};

struct timeline {
    struct machine *(*make_machine)(uint64_t seed);
    uint64_t seed;
    struct sched_settings settings;
    struct sched *sched;
    int64_t now, wake_at;
    struct planned jobs[TIMELINE_JOBS_MAX];
    size_t n_jobs, n_arrived, n_ended;
    struct {
        char *key, *text;
        int64_t at;
    } memos[TIMELINE_MEMOS_MAX];
    size_t n_memos;
    uint64_t digest; /* of each start: its job, time and cards */
    int evictions;
};

struct timeline *timeline_new(struct machine *(*make_machine)(uint64_t seed), uint64_t seed);
void timeline_free(struct timeline **timeline);
#define AUTO_TIMELINE AUTO(timeline_free) struct timeline *

struct planned *timeline_plan(struct timeline *timeline, int64_t user, int64_t arrives_at,
                              int64_t length, struct needs needs);
/* When something next happens; NEVER once every job has ended. */
int64_t timeline_next(const struct timeline *timeline);
/* Moves to that moment, and handles all that happens in it. */
void timeline_step(struct timeline *timeline);
/* Replaces the scheduler with one that knows only what was stored, and makes a pass. */
void timeline_restart(struct timeline *timeline);
