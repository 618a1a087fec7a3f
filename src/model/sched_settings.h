/* sched_settings.h - the scheduler's settings, and the parts of it that a simulation may replace.
 */
#pragma once

#include "model/needs.h"
#include "model/timing.h"
#include "model/user_limits.h"

/* A node on which a job fits, as a placement function sees it. */
struct node_view {
    const struct node *node;
    int64_t cpu_milli_free;
    const int64_t *card_free; /* for each of its cards, in the units of card_capacity() */
};

/* Scores a node for a job: the highest wins, and the earlier node wins a tie. For a share it may
 * set *ret_card to the position, within the node, of a matching card that has room; otherwise the
 * scheduler chooses among the node's cards. */
typedef int64_t placement_fn(void *context, const struct needs *needs, const struct node_view *view,
                             size_t *ret_card);

struct sched_settings {
    struct timing timing;
    struct preemption_rules preemption;
    struct user_limits per_user;
    bool picks_needed; /* a policy script chooses what starts */

    /* For baselines. */
    bool order_by_arrival; /* alone: no priorities, fair share, time limits or seniority */
    bool no_backfill;      /* nothing passes a reservation */
    placement_fn *placement;
    void *placement_context;
};

#define SCHED_DEFAULTS                                                                             \
    ((struct sched_settings){                                                                      \
        .timing = { DEFAULT_PATIENCE_MS, DEFAULT_SENIORITY_MS, DEFAULT_MAX_DRAIN_MS } })
