/* timing.h - how long the scheduler lets a job be passed over, and when it may be preempted. */
#pragma once

#include <stdbool.h>

#include "base/text/units.h"

struct timing {
    int64_t patience_ms;  /* until a job that lacks room gets a reservation */
    int64_t seniority_ms; /* until it ranks first */
    int64_t max_drain_ms; /* until a reservation behind jobs with no time limit lapses */
};

#define DEFAULT_PATIENCE_MS (10 * MINUTE_MS)
#define DEFAULT_SENIORITY_MS (2 * DAY_MS)
#define DEFAULT_MAX_DRAIN_MS (4 * HOUR_MS)

struct preemption_rules {

    int64_t min_runtime_ms; /* a younger job is left alone */
    bool by_priority;       /* priority ranks and preempts across a whole project */
    int64_t backoff_ms;     /* before an evicted job borrows again, the first time */
};
