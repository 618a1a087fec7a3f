/* draw.h - what a seed decides: the order of the nodes, and which tasks arrive in what order.
 *
 * The order of the calls to the generator is part of the protocol in docs/simulate.md. */
#pragma once

#include "tools/simulate/cluster.h"

enum { DRAW_DEMAND_PERCENT = 130, DRAW_ARRIVALS_MAX = 1000000 };

/* Positions in one of the cluster's lists. */
struct order {
    uint32_t *items;
    size_t count;
};

struct draw {
    struct order nodes, arrivals;
};

/* Fails if it takes too many tasks to reach the demand. *draw is the caller's to free even then. */
int draw_make(const struct cluster *cluster, uint64_t seed, struct draw *draw, struct error *err);
void draw_free(struct draw *draw);
