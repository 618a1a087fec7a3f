/* report.h - the report, timeline and history that tessel-report computes from the store.
 * docs/json.md and docs/wire.md describe them. */
#pragma once

#include "tools/report/meter.h"
#include "tools/report/question.h"

/* totals.c: what attempts were allocated and what they used, summed. */

/* Starts as { 0 }. */
struct totals {
    struct figures sums;
    /* Of the attempts that both asked for it and were measured. */
    __int128 compared_allocated[KINDS], compared_used[KINDS];
    int64_t outside_gpu_ms, outside_cost; /* which `sums` include */
    int64_t jobs, last_job;
    int64_t mem_peak;
    bool measured[KINDS];
};

/* A job counts once, so long as its attempts are added in a row. */
void totals_add(struct totals *totals, const struct metered *metered, const struct portion *portion,
                const struct figures *figures);

/* Adds the figures to a row. */
void totals_describe(const struct totals *totals, bool has_prices, json_t *row);

typedef void observer_fn(void *context, const struct meter *meter, const struct metered *metered);
/* `facts` are the daemon's: the time, the machine's size, the departments, the prices, and what
 * runs. Each attempt that is counted is also passed to `observe`, unless that is NULL. */
json_t *report_make(struct store *store, const struct question *question, const json_t *facts,
                    observer_fn *observe, void *context);

/* curves.c */

enum { CURVE_STEPS = 120 };

struct curves {
    int64_t since, step_ms;
    struct totals steps[CURVE_STEPS];
};

/* They end with the range, and may begin a little before it. */
void curves_begin(struct curves *curves, struct time_range range);
observer_fn curves_add;
/* With the `report`, which it takes. */
json_t *curves_json(const struct curves *curves, json_t *report);

/* A report, and the curves of its period. */
json_t *usage_make(struct store *store, const struct question *question, const json_t *facts);

json_t *timeline_make(struct store *store, int64_t since, const json_t *facts);

json_t *history_make(struct store *store, int64_t since, int64_t now);
