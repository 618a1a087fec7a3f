/* group.h - jobs with the same owner, priority and needs. */
#pragma once

#include "sched/state.h"

/* Finds or makes the group, and counts one more job in it. */
struct group *group_join(struct sched *sched, struct standing standing, const struct needs *needs);
/* Counts one job fewer, which must not be ready; frees the group with its last. */
void group_leave(struct sched *sched, struct group *group);

/* Whether the job waits only for room. Does nothing if that is already so. */
void group_set_ready(struct sched *sched, struct job *job, bool ready);

/* Puts the group where its first ready job ranks now, or out of the tree if it has none. */
void group_requeue(struct sched *sched, struct group *group);

/* Around a change of machine, drains or settings: drop what follows from them, and work it out
 * anew. */
void group_unbind(struct sched *sched, struct group *group);
void group_bind(struct sched *sched, struct group *group);

/* While a user is unknown, none of their groups can run. */
void group_set_owner_unknown(struct sched *sched, int64_t id, bool unknown);

/* Whether the two book the same things, for whatever time. */
bool group_same_room(const struct group *a, const struct group *b);

static inline int64_t group_key(const struct sched *sched, const struct group *group, size_t key)
{
    return group->demand[sched->n_demands + key];
}
