/* backoff.h - an evicted job does not borrow again at once, or a stream of its lender's brief jobs
 * would restart it for each. Within its quota it may start at any time. */
#pragma once

#include "sched/state.h"

/* For a job whose attempt was evicted at `since`, and counted. Its standing is then out of date. */
void backoff_begin(struct sched *sched, struct job *job, int64_t since);
/* Lets those borrow again whose time has come. */
void backoff_expire(struct sched *sched);
int64_t backoff_next_change(const struct sched *sched);
