/* pass.h - start every job that may start, in the built-in order. */
#pragma once

#include "sched/state.h"

void pass_run(struct sched *sched);

/* Whether the group's next job may start now in that tier, all that is kept for others considered.
 * If so, and if `ret` is not NULL, initialises that to what it must be placed beside. */
bool pass_allows(const struct sched *sched, const struct group *group, enum tier tier,
                 struct ledger *ret);
/* The same in the first tier that allows it. */
bool pass_allows_any(const struct sched *sched, const struct group *group, struct ledger *ret);

/* Starts the job if its group is allowed; but an outdated job is only moved to its right group.
 * Returns whether it did either. */
bool pass_try_start(struct sched *sched, struct job *job);
