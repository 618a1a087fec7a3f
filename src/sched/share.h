/* share.h - how the machine would be divided if every project got its due.
 *
 * Among siblings, from the top down, each gets what it asks for up to its quota. The surplus goes
 * to those that want more, by weight, and less to one that has lately had more than its weight. */
#pragma once

#include "sched/state.h"

/* Works out the shares, who borrows and which users are ahead. */
void share_plan(struct sched *sched);

/* Moves two different projects up to the siblings that they are under. */
void share_find_fork(const struct branch **a, const struct branch **b);

/* Of two different projects, whether the first is further below its due. */
bool share_before(const struct branch *a, const struct branch *b);
