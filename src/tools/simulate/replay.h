/* replay.h - runs a log of jobs through the scheduler on a simulated clock.
 *
 * The scheduler is told each job's user, size and time limit, and learns its run time only when
 * it ends. */
#pragma once

#include "base/text/units.h"
#include "tools/simulate/request.h"

/* With each job at most SPAN_LIMIT_MS long, no time in a replay can overflow. */
enum { SWF_JOBS_MAX = 5000000 };

struct swf_job {
    size_t line; /* in the file; it breaks ties */
    int64_t user;
    int64_t processors;
    int64_t submit_ms;
    int64_t run_ms, limit_ms; /* 0 < run_ms <= limit_ms */
};

struct swf_log {
    int64_t processors;
    struct swf_job *jobs; /* at least one, in order of submission; each fits the machine */
    size_t n_jobs;
    size_t dropped;
};

/* swf.c: reads a log in the Standard Workload Format, and cleans it as docs/simulate.md says. *log
 * starts as { 0 }, and is the caller's to free even on failure. */
int swf_read(const char *path, struct swf_log *log, struct error *err);
void swf_free(struct swf_log *log);

struct replay_result {
    double mean_bounded_slowdown;
    double mean_wait_ms;
    int64_t max_wait_ms;
    double utilisation; /* a fraction, from the first submission to the last end */
};

/* Fails only if the scheduler refuses a job or leaves one waiting for good. */
int replay_log(const struct swf_log *log, enum policy policy, struct replay_result *ret,
               struct error *err);
