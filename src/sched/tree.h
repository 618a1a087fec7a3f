/* tree.h - a lane's waiting groups, by rank, searchable by what they demand.
 *
 * A treap in which each group knows the smallest demands beneath it, so a search skips every
 * subtree that cannot fit. */
#pragma once

#include "sched/state.h"

/* The group's rank and demand must not change while it is in the tree. */
void tree_insert(struct sched *sched, struct group *group);
void tree_remove(struct sched *sched, struct group *group);

/* Fills a vector of bounds that every group is within. */
void tree_no_bounds(const struct sched *sched, int64_t *ret);

/* The first group of the lane whose demand and keys are within `bounds`, or NULL. */
struct group *tree_first_within(const struct sched *sched, const struct lane *lane,
                                const int64_t *bounds);
/* The same among those after `last`, unless that is NULL. */
struct group *tree_next_within(const struct sched *sched, const struct lane *lane,
                               const int64_t *bounds, const struct group *last);
