/* outside.h - what cards that are used without tessel count against projects.
 *
 * They are in TALLY_ALLOCATED, so a project's limit, quota and share leave that much less for its
 * jobs. */
#pragma once

#include "sched/quota/quota.h"

/* Adds (+1) or removes (-1) one that goes on. */
void quota_charge_outside(struct sched *sched, const struct outside_stretch *use, int sign);
/* How much of the branch's TALLY_ALLOCATED they are. */
int64_t quota_outside(const struct sched *sched, const struct branch *branch, size_t dimension);

/* For a job that waits under `limit`, as in "a user may have 1 GPU", on that dimension. If cards
 * that the user, or else the branch, uses outside count against it, says so and returns true. */
bool outside_explain(const struct sched *sched, int64_t user, const struct branch *branch,
                     size_t dimension, const char *limit, struct reason *ret);

/* For one that is over. */
void recent_note_outside(struct sched *sched, const struct outside_stretch *use);
