/* replay.h - runs a log of jobs through the scheduler on a simulated clock.
 *
 * The scheduler is told each job's user, size and time limit, and learns its run time only when
 * it ends. */
#pragma once

#include "base/map.h"
#include "base/text/units.h"
#include "tools/simulate/request.h"

/* With each job at most SPAN_LIMIT_MS long, no time in a replay can overflow. */
enum { SWF_JOBS_MAX = 5000000 };

struct swf_job {
    size_t line; /* in the file; it breaks ties */
    int64_t user;
    int64_t processors;
    int64_t submit_ms;
    int64_t run_ms, limit_ms; /* the first is positive; the second is no less, or 0 for none */
};

/* Why a job is left out. */
enum drop { DROP_SUBMIT, DROP_RUN, DROP_SIZE, DROP_LIMIT, DROP_WIDTH, DROP_COUNT };

extern const struct drop_words {
    const char *member, *text;
} drop_words[DROP_COUNT];

struct swf_log {
    int64_t processors;
    struct swf_job *jobs; /* at least one, in order of submission; each fits the machine */
    size_t n_jobs;
    size_t dropped, dropped_for[DROP_COUNT];
};

/* swf.c: reads a log in the Standard Workload Format, and cleans it as docs/simulate.md says. *log
 * starts as { 0 }, and is the caller's to free even on failure. */
int swf_read(const char *path, bool no_limits, struct swf_log *log, struct error *err);
void swf_free(struct swf_log *log);

/* A large job takes this many processors or more. */
enum { LARGE_PROCESSORS = 4 };

struct waits {
    size_t jobs;
    double sum_ms;
    int64_t max_ms;
};

struct user_waits {
    struct map_entry entry;
    int64_t user;
    struct waits waits;
};

struct replay_result {
    double mean_bounded_slowdown;
    double utilisation; /* a fraction, from the first submission to the last end */
    struct waits all, large;
    struct map users; /* in order of their first jobs */
};

/* Fails if the scheduler refuses a job or leaves one waiting for good, and for more cards than a
 * machine may have. *ret starts as { 0 }, and is the caller's to free even on failure. */
int replay_log(const struct swf_log *log, const struct request *request, struct replay_result *ret,
               struct error *err);
void replay_result_free(struct replay_result *result);
