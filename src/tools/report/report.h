/* report.h - the report, timeline and history that tessel-report computes from the store.
 * docs/json.md and docs/wire.md describe them. */
#pragma once

#include "store/store.h"
#include "tools/report/question.h"

/* totals.c: what attempts were allocated and what they used, summed. */

enum kind { KIND_CPU, KIND_MEM, KIND_GPU, KINDS };

/* In CPUs, bytes and cards. */
struct amounts_held {
    double of[KINDS];
};

/* In CPU-seconds, byte-seconds and card-seconds. Starts as { 0 }. */
struct totals {
    int64_t jobs, last_job;
    double run_seconds;
    double allocated[KINDS], used[KINDS];
    bool measured[KINDS];
    /* The same two, of the attempts that both asked for it and were measured. */
    double compared_allocated[KINDS], compared_used[KINDS];
    int64_t mem_peak;
    double waste; /* seconds of the whole machine */
};

struct period {
    int64_t since, now;
    struct amounts_held machine;
};

/* Adds `part` of what the attempt held within the period. Its use counts as even over its time. */
void totals_add(struct totals *totals, const struct period *period, const struct attempt_use *use,
                const struct amounts_held *held, double part);

/* Adds the figures to a row. */
void totals_describe(const struct totals *totals, json_t *row);

typedef void observer_fn(void *context, const struct attempt_use *use,
                         const struct amounts_held *held);
/* `facts` are the daemon's: the time, the machine's size, the departments, and what runs. Each
 * attempt that is counted is also passed to `observe`, unless that is NULL. */
json_t *report_make(struct store *store, const struct question *question, const json_t *facts,
                    observer_fn *observe, void *context);

json_t *timeline_make(struct store *store, int64_t since, const json_t *facts);

json_t *history_make(struct store *store, int64_t since, int64_t now);
