/* reclaim.h - which waiting or paused job takes room back, by a given right.
 *
 * Each call does one thing at most, and returns whether it did. All need share_plan(). */
#pragma once

#include "sched/state.h"

/* For the first waiting job that the right can help. */
bool reclaim_for_first(struct sched *sched, enum right right);
bool reclaim_for_paused(struct sched *sched, enum right right);
bool reclaim_for_reservations(struct sched *sched);

/* For a job that a policy script has picked, by whatever right it has. */
bool reclaim_for_pick(struct sched *sched, struct job *job);

/* Whether the next pass would preempt for the job, if no other came first. Changes nothing. */
bool reclaim_would_help(struct sched *sched, const struct job *job);
