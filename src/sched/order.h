/* order.h - of the jobs that fit, which goes first? */
#pragma once

#include "sched/state.h"

/* A job's rank among its owner's. It does not change as time passes. */
struct rank order_rank(const struct job *job);

bool order_rank_before(const struct rank *a, const struct rank *b);

/* Between the first jobs of two queued groups that have different owners. */
bool order_user_before(const struct sched *sched, const struct group *a, const struct group *b);
