/* order.h - of the jobs that fit, which goes first? */
#pragma once

#include "sched/state.h"

/* The rank of a group's first job among its owner's, seniority aside. It does not change with time.
 */
struct rank order_rank(const struct sched *sched, const struct job *job);

/* Between two groups of one owner. */
bool order_rank_before(const struct rank *a, const struct rank *b);

/* The first job of a queued group. */
static inline struct contender order_contender(const struct group *group, enum tier tier)
{
    return (struct contender){ group->lane->party, tier, group->rank };
}

/* Needs share_plan(). */
bool order_before(const struct sched *sched, const struct contender *a, const struct contender *b);

/* Whether the group's first job may even take room that is reserved for `holder`. */
bool order_overtakes(const struct sched *sched, const struct group *group, enum tier tier,
                     const struct contender *holder);
