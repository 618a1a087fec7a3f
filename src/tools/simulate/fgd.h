/* fgd.h - the baseline of fragmentation gradient descent (Weng et al., USENIX ATC 2023).
 *
 * It knows the task list beforehand, and puts a task where that most lowers the free GPU that the
 * list's common shapes of task could not use. */
#pragma once

#include "model/sched_settings.h"
#include "tools/simulate/draw.h"

struct fgd;

/* For a machine with the cluster's nodes in the order `nodes`. Keeps neither. */
struct fgd *fgd_new(const struct cluster *cluster, const struct order *nodes);
/* Takes NULL. */
void fgd_free(struct fgd *fgd);

/* Its context is a struct fgd. */
placement_fn place_fgd;
