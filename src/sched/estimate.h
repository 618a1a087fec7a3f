/* estimate.h - how long a job is likely to run, by how long its owner's earlier ones did.
 *
 * Only the order of jobs rests on this. Reservations go by time limits, which are kept. */
#pragma once

#include "sched/state.h"

/* The length by which the group's jobs rank. With no history it is their time limit. */
int64_t estimate_length(const struct sched *sched, const struct group *group);

/* Learns from a run that is over, and renews the length of its group alone. Before it is closed. */
void estimate_note_end(struct sched *sched, const struct run *run);
