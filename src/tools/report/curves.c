/* Allocated beside used over a period, in even steps. */
#include <math.h>

#include "tools/report/report.h"

void curves_begin(struct curves *curves, struct time_range range)
{
    int64_t step_ms = MAX(howmany(range.until - range.since, CURVE_STEPS), 1);
    *curves = (struct curves){ .since = range.until - CURVE_STEPS * step_ms, .step_ms = step_ms };
}

void curves_add(void *argument, const struct meter *meter, const struct metered *metered)
{
    struct curves *curves = argument;
    const struct holding *holding = metered->holding;
    struct time_range life = meter_life(meter, metered);
    int64_t since = curves->since, step = curves->step_ms;
    for (int64_t at = MAX(life.since, since), next;
         at < MIN(life.until, since + CURVE_STEPS * step); at = next) {
        int64_t number = (at - since) / step;
        next = since + (number + 1) * step;
        for (const struct portion *it = holding->portions;
             it != holding->portions + holding->n_portions; it++) {
            struct figures figures;
            meter_read(meter, metered, it, (struct time_range){ at, next }, &figures);
            totals_add(&curves->steps[number], metered, it, &figures);
        }
    }
}

static json_t *mean_json(const struct curves *curves, enum kind kind, __int128 sum)
{
    double mean = (double)(sum * (kind == KIND_MEM ? SECOND_MS : 1)) / (double)curves->step_ms;
    return json_real(round(mean * 1000) / 1000);
}

static json_t *kind_json(const struct curves *curves, enum kind kind)
{
    json_t *allocated = json_array(), *used = json_array();
    for (const struct totals *it = curves->steps; it != curves->steps + CURVE_STEPS; it++) {
        json_array_append_new(allocated,
                              mean_json(curves, kind, it->sums.of[FIGURE_ALLOCATED + kind]));
        json_array_append_new(used, it->measured[kind] || !it->sums.of[FIGURE_ALLOCATED + kind]
                                        ? mean_json(curves, kind, it->sums.of[FIGURE_USED + kind])
                                        : json_null());
    }
    return json_pack("{so so}", "allocated", allocated, "used", used);
}

json_t *curves_json(const struct curves *curves, json_t *report)
{
    return json_pack("{so so so so so so}", "since", json_from_time(curves->since), "step_seconds",
                     json_from_scaled(curves->step_ms, SECOND_MS), "cpus",
                     kind_json(curves, KIND_CPU), "mem", kind_json(curves, KIND_MEM), "gpus",
                     kind_json(curves, KIND_GPU), "report", report);
}

json_t *usage_make(struct store *store, const struct question *question, const json_t *facts)
{
    int64_t until = MIN(question->range.until, json_get_int(facts, "now"));
    AUTO_FREE struct curves *curves = xmalloc(sizeof *curves);
    curves_begin(curves, (struct time_range){ question->range.since ?: store_first_submission(store) ?: until, until });
    return curves_json(curves, report_make(store, question, facts, curves_add, curves));
}
