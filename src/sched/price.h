/* price.h - how much would the jobs to come miss what this one takes?
 *
 * A shape's room is how many more jobs of it would fit. Its price is how often it has arrived, over
 * its size and its room in the whole machine. A choice loses the room that it takes from each
 * shape, at that shape's price: so cards that are in demand grow dear, and so does stranding any.
 */
#pragma once

#include "sched/state.h"

/* Around a change of machine. Binding needs the shapes and what is booked. */
void price_bind(struct sched *sched);
void price_unbind(struct sched *sched);

/* Works the prices out anew, if enough has changed. */
void price_plan(struct sched *sched);

/* What a job would take of a node. */
struct taking {
    size_t node;
    int64_t cpu_milli, mem;
    const struct booking *bookings;
    size_t n_bookings;
};

/* The priced room that the node would still have beside `ledger`. */
double price_of_rest(const struct sched *sched, const struct ledger *ledger,
                     const struct taking *taking);
