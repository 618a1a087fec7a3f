/* place.h - of the nodes and cards that fit a job, which should it get? */
#pragma once

#include "sched/state.h"

/* The caller frees the result, which has an entry for each card. */
struct card_facts *place_appraise_cards(const struct machine *machine);

/* What a job would book of the card. */
int64_t place_amount_of_card(const struct needs *needs, const struct card *card);

/* Fills in the node and bookings of a new run. The group must fit beside `ledger`. */
void place_run(const struct sched *sched, const struct ledger *ledger, const struct group *group,
               struct run *run);

/* Then its grant. */
void place_write_grant(const struct sched *sched, struct run *run);
