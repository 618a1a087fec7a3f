/* quota.h - what each department and project holds, and what that leaves it. */
#pragma once

#include "sched/state.h"

/* Around a change of machine or settings. Groups are bound after, and unbound before. */
void quota_bind(struct sched *sched);
void quota_unbind(struct sched *sched);

/* A name that the tree lacks counts as the default project. */
struct branch *quota_branch_of(const struct sched *sched, const char *project);

/* Fills in group->wants, once it has its lane and its demand. */
void quota_size_group(const struct sched *sched, struct group *group);
/* Counts this many of its jobs as waiting. */
void quota_tally_waiting(struct sched *sched, struct group *group, size_t count);

/* What a run or a claim takes of each dimension, with its CPUs even if it is paused. */
void quota_size_run(const struct sched *sched, const struct run *run, int64_t *ret);
/* Adds (+1) or removes (-1) it, as its flags now stand. */
void quota_charge(struct sched *sched, const struct run *run, int sign);

static inline int64_t quota_of(const struct branch *branch, size_t dimension)
{
    return branch->node->quota[dimension];
}

/* What it will hold once those who are leaving have gone. */
static inline int64_t quota_use(const struct branch *branch, size_t dimension)
{
    return branch->tallies[TALLY_HELD][dimension] - branch->tallies[TALLY_LEAVING][dimension];
}

/* What its limit leaves. Paused jobs keep their part of that, so that they can always go on. */
static inline int64_t quota_limit_left(const struct branch *branch, size_t dimension)
{
    return branch->node->limit[dimension] - branch->tallies[TALLY_HELD][dimension] -
           branch->tallies[TALLY_PAUSED][dimension];
}

/* The nearest branch, from this one up, that has a quota of the dimension; NULL if none has. */
const struct branch *quota_governor(const struct branch *branch, size_t dimension);

/* Each lowers the entries of `fence` to what one more job of the project may take: */
/* within its quota; */
void quota_fence_within(const struct sched *sched, const struct branch *project, int64_t *fence);
/* if it may not be preempted; */
void quota_fence_firm(const struct sched *sched, const struct branch *project, int64_t *fence);
/* within the limits, now or (`later`) once those who are leaving have gone. */
void quota_fence_limits(const struct sched *sched, const struct branch *project, bool later,
                        int64_t *fence);

void quota_open_fence(const struct sched *sched, int64_t *ret);

/* All that binds a job of the lane in that tier, or NULL with no projects. Good until anything is
 * charged. */
const int64_t *quota_fence(const struct sched *sched, const struct lane *lane, enum tier tier);

/* Whether the group's next job could start in that tier if the machine were empty. */
bool quota_allows(const struct sched *sched, const struct group *group, enum tier tier);
/* Whether it could start in any, if its project held nothing either. */
bool quota_ever_allows(const struct sched *sched, const struct group *group);

/* borrowing.c: whether its next job would be within its quota. */
bool quota_is_within(const struct sched *sched, const struct group *group);
