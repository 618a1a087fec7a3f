/* victims.h - which jobs must go, or pause, for another to start, losing the least work. */
#pragma once

#include "sched/state.h"

struct victim {
    struct run *run;
    bool pause; /* only its CPUs are needed */
    bool over_share;
};

struct clearance {
    struct victim *victims;
    size_t n_victims;
    struct run place; /* only its node and bookings: where the job then fits */
};

void clearance_free(struct clearance *clearance);

/* Whether there are victims whose going lets the group's next job fit beside `base`, which books no
 * run that is leaving. None of them is needless, so there may be none. Leaves the scheduler as it
 * was. */
bool victims_choose(struct sched *sched, const struct group *group, enum right right,
                    const struct ledger *base, struct clearance *ret);

/* The same for the CPUs of a paused run, for which others are only paused. */
bool victims_choose_for_paused(struct sched *sched, const struct run *paused, enum right right,
                               const struct ledger *base, struct clearance *ret);
