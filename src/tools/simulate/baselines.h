/* baselines.h - published placement policies, to compare tessel's own with. */
#pragma once

#include "model/sched_settings.h"
#include "tools/simulate/cluster.h"

/* Both put a share on the tightest card that has room, and need no context. They expect cards of
 * unknown memory, all alike within a node. */
placement_fn place_first_fit, place_best_fit;

/* Fragmentation gradient descent (Weng et al., USENIX ATC 2023). It knows the task list beforehand,
 * and puts a task where that most lowers the free GPU that the list's common shapes of task could
 * not use. Its context is a struct fgd. */
placement_fn place_fgd;

/* For a machine with the cluster's nodes in the order `nodes`. Keeps neither. */
struct fgd *fgd_new(const struct cluster *cluster, const struct order *nodes);
/* Takes NULL. */
void fgd_free(struct fgd *fgd);
