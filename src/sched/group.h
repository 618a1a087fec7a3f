/* group.h - jobs with the same owner, priority and needs. */
#pragma once

#include "sched/state.h"

/* Finds or makes the group, and counts one more job in it. */
struct group *group_join(struct sched *sched, int64_t user, int priority,
                         const struct needs *needs);
/* Counts one job fewer, which must not be ready; frees the group with its last. */
void group_leave(struct sched *sched, struct group *group);

/* Whether the job waits only for room. Does nothing if that is already so. */
void group_set_ready(struct sched *sched, struct job *job, bool ready);

/* Around a change of machine: drop what follows from it, and work that out anew. */
void group_unbind(struct sched *sched, struct group *group);
void group_bind(struct sched *sched, struct group *group);
