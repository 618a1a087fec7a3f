/* sched_settings.h - the scheduler's settings, and the parts of it that a simulation may replace.
 */
#pragma once

#include <stdbool.h>

#include "base/text/units.h"
#include "model/machine.h"
#include "model/needs.h"

/* How long the scheduler lets a job be passed over. */
struct timing {
    int64_t patience_ms;  /* until a job that lacks room may get a reservation */
    int64_t seniority_ms; /* until it ranks first; 0 to go by its time limit */
    int64_t max_drain_ms; /* until a reservation that no time limit ends lapses */
};

#define DEFAULT_PATIENCE_MS (10 * MINUTE_MS)
#define DEFAULT_MAX_DRAIN_MS (4 * HOUR_MS)

struct preemption_rules {
    int64_t min_runtime_ms; /* a younger job is left alone */
    bool by_priority;       /* priority ranks and preempts across a whole project */
    int64_t backoff_ms;     /* before an evicted job borrows again, the first time */
};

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
    struct user_limits per_user; /* unless the machine's named limits say otherwise */
    int64_t grace_ms;            /* how long a job may outlast its time limit */
    bool picks_needed;           /* a policy script chooses what starts */
    bool starts_with_hook;       /* each start is followed by EVENT_PREPARED, if it succeeds */

    /* For baselines. */
    bool order_by_arrival; /* alone: no priorities, fair share, time limits or seniority */
    bool no_backfill;      /* nothing passes a reservation */
    placement_fn *placement;
    void *placement_context;
};

#define SCHED_DEFAULTS                                                                             \
    ((struct sched_settings){ .timing = { DEFAULT_PATIENCE_MS, 0, DEFAULT_MAX_DRAIN_MS } })
