/* limit.h - what each user may still start, under the configured limits. */
#pragma once

#include "sched/state.h"

/* After the machine or the settings have changed, and before the runs are charged again. */
void limit_bind(struct sched *sched);

/* Adds (+1) or removes (-1) what a run holds, on its owner's account. */
void limit_charge(const struct sched *sched, const struct run *run, int sign);

/* Finds each user's senior job, so that the user's small jobs cannot starve it within the limit. */
void limit_plan(struct sched *sched);
/* NULL if there is none, or it no longer waits. */
struct group *limit_senior(const struct sched *sched, const struct user *user);

/* Lowers `bounds` to what a job of the lane may demand, unless it is the senior. */
void limit_bound(const struct sched *sched, const struct lane *lane, int64_t *bounds);

/* Whether the group's next job is within its owner's limits now; and if the owner held nothing. */
bool limit_allows(const struct sched *sched, const struct group *group);
bool limit_ever_allows(const struct sched *sched, const struct group *group);
/* The same beside what they hold, leaving nothing for their senior job. */
bool limit_allows_alone(const struct sched *sched, const struct group *group);

/* For a group that is not allowed. Fails with ERANGE if it never can be. */
void limit_explain(const struct sched *sched, const struct group *group, struct reason *ret);
int limit_refuse(const struct sched *sched, const struct group *group, struct error *err);
