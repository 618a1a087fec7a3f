/* ledger.h - what running jobs hold, and what that leaves free. */
#pragma once

#include "sched/state.h"

#define LEDGER_CLOSED (INT64_MAX / 4)

void ledger_init(struct ledger *ledger, const struct machine *machine);
/* Initialises *ret, with no fence. */
void ledger_copy(const struct sched *sched, struct ledger *ret, const struct ledger *from);
void ledger_free(struct ledger *ledger);

void ledger_assign(struct ledger *to, const struct ledger *from);
/* Entry by entry, the larger of the two. */
void ledger_raise_to(struct ledger *ledger, const struct ledger *other);

/* Each books all there is, and more than any job could give back. */
void ledger_close(struct ledger *ledger, size_t node, size_t resource);
void ledger_close_card(struct ledger *ledger, size_t card);
void ledger_drain(const struct sched *sched, struct ledger *ledger, const struct drain *drain);

/* How much of `resource` a job on `node` could have; never negative. */
int64_t ledger_free_amount(const struct sched *sched, const struct ledger *ledger, size_t node,
                           size_t resource);
int64_t ledger_card_free(const struct sched *sched, const struct ledger *ledger, size_t card);

/* Finds the run's node and cards in the present machine, by name and UUID. */
void run_locate(const struct sched *sched, struct run *run);

/* Adds (+1) or removes (-1) what a run holds. */
void ledger_book(const struct sched *sched, struct ledger *ledger, const struct run *run, int sign);
/* The same for its CPUs alone, whether or not it is paused. */
void ledger_book_cpus(struct ledger *ledger, const struct run *run, int sign);

/* Whether the run could be booked, on its very node and cards. */
bool ledger_has_room(const struct sched *sched, const struct ledger *ledger, const struct run *run);
