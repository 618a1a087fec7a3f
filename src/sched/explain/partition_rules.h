/* partition_rules.h - how a partition's `members` and `max_time` keep a job from running. */
#pragma once

#include "sched/state.h"

/* A view of the lane as if partitions had no rules. It must not be freed. */
struct lane partition_rules_lifted(const struct lane *lane);

/* For a group whose lane is barred from some node. Fails with ERANGE if that leaves it nowhere. */
int partition_rules_refuse(const struct sched *sched, const struct group *group, struct error *err);
