/* place.h - of the nodes and cards that fit a job, which should it get? */
#pragma once

#include "sched/state.h"

/* The caller frees the result, which has an entry for each card. */
struct card_facts *place_appraise_cards(const struct machine *machine);

/* Fills in the node, bookings and grant of a new run. The group must fit somewhere. */
void place_run(const struct sched *sched, const struct group *group, struct run *run);
