/* private.h - for the files of place/ alone. */
#pragma once

#include "sched/place/place.h"

#define LEDGER_CLOSED (INT64_MAX / 4)

static inline struct place_state *own(struct sched *sched)
{
    return (struct place_state *)sched->place;
}

/* Finds the run's node and cards in the present machine, by name and UUID. */
void run_locate(const struct sched *sched, struct run *run);
void memory_book_outside(struct sched *sched);

/* Appends bytes that are equal exactly for equal filters. */
void filter_key(const struct card_filter *filter, struct strbuf *key);
/* For each card, whether it passes the filter and is in the partition. The caller frees it. */
bool *filter_usable_cards(struct sched *sched, const struct needs *needs);
void filter_forget_all(struct sched *sched);

/* The most of the card that one job could get. */
int64_t fit_card_room(const struct sched *sched, const struct ledger *ledger, size_t card);

/* An entry for each card. The caller frees it. */
struct card_facts *place_card_facts(const struct machine *machine);
/* Fills in the CPUs of a new run's grant, from its node and holds. */
void cores_grant(const struct sched *sched, struct run *run);

/* What a job would take of a node. */
struct node_take {
    size_t node;
    int64_t cpu_milli, mem;
    const struct card_hold *holds;
    size_t n_holds;
};

/* The worth of the room that the node would still have beside `ledger` and `taken`. */
double price_of_rest(const struct sched *sched, const struct ledger *ledger,
                     const struct node_take *taken);
void price_unbind(struct sched *sched);
void shapes_forget(struct sched *sched);
