/* replay.h - runs a log of jobs through the scheduler on a simulated clock.
 *
 * The scheduler is told each job's user, size and time limit, and learns its run time only when
 * it ends. */
#pragma once

#include "tools/simulate/policy.h"
#include "tools/simulate/swf.h"

struct replay_result {
    double mean_bounded_slowdown;
    double mean_wait_ms;
    int64_t max_wait_ms;
    double utilisation; /* a fraction, from the first submission to the last end */
};

/* Fails only if the scheduler refuses a job or leaves one waiting for good. */
int replay_log(const struct swf_log *log, enum policy policy, struct replay_result *ret,
               struct error *err);
