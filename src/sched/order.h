/* order.h - of the jobs that fit, which goes first? */
#pragma once

#include "sched/state.h"

/* The rank of a group's first job among its owner's, seniority aside. It does not change with time.
 */
struct rank order_rank(const struct sched *sched, const struct job *job);

/* Between two groups of one owner. */
bool order_rank_before(const struct rank *a, const struct rank *b);

/* Whether a queued group goes before a job of `user` that has `rank`. */
bool order_before(const struct sched *sched, const struct group *group, const struct user *user,
                  const struct rank *rank);

/* Whether it may even take room that is reserved for that job. */
bool order_overtakes(const struct sched *sched, const struct group *group, const struct user *user,
                     const struct rank *rank);
