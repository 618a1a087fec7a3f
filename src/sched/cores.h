/* cores.h - which real CPUs each job runs on.
 *
 * Only millicores decide what fits. A job that asks for exclusive cores gets them if real ones are
 * left, which fails only on a machine that is declared larger than it is. All others share the rest
 * of their node. */
#pragma once

#include "sched/state.h"

/* Fills in the CPUs of a new run's grant, from its node and bookings. */
void cores_grant(const struct sched *sched, struct run *run);

/* Notes that a run has come (+1) or gone (-1). */
void cores_charge(struct sched *sched, const struct run *run, int sign);

/* Moves the sharing jobs off cores that have been taken, and onto those that are free again. */
void cores_settle(struct sched *sched);
