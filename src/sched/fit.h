/* fit.h - does a demand fit? Starting, refusing and explaining all ask here. */
#pragma once

#include "sched/state.h"

/* The most of each demand that one job of `lane` could get on `node`. */
void fit_room(const struct sched *sched, const struct ledger *ledger, const struct lane *lane,
              size_t node, int64_t *ret_room);

/* The same, entry by entry, on whichever of its nodes has most. */
void fit_most_room(const struct sched *sched, const struct ledger *ledger, const struct lane *lane,
                   int64_t *ret_room);

/* How many cards like this one the ledger's fence allows, in fractions of WHOLE_CARD. */
int64_t fit_fence_for_card(const struct sched *sched, const struct ledger *ledger, size_t card);
/* The most of the card that one job could get. */
int64_t fit_card_room(const struct sched *sched, const struct ledger *ledger, size_t card);

/* How many entries of `demand` exceed `room`. */
size_t fit_shortfalls(const struct sched *sched, const int64_t *demand, const int64_t *room);

bool fit_on_node(const struct sched *sched, const struct ledger *ledger, const struct group *group,
                 size_t node);
bool fit_anywhere(const struct sched *sched, const struct ledger *ledger,
                  const struct group *group);

/* The most cards of one model on `node` that are in `cards` and wholly free. */
int64_t fit_cards_of_one_model(const struct sched *sched, const struct ledger *ledger,
                               const bool *cards, size_t node);
