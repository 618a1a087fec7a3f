#include <math.h>

#include "tools/report/report.h"

void totals_add(struct totals *totals, const struct metered *metered, const struct portion *portion,
                const struct figures *figures)
{
    const struct attempt_use *use = &metered->use;
    for (enum figure figure = 0; figure < FIGURES; figure++)
        totals->sums.of[figure] += figures->of[figure];
    for (enum kind kind = 0; kind < KINDS; kind++) {
        bool measured = metered_has_figure(metered, kind);
        totals->measured[kind] |= measured;
        if (!measured || portion->held[kind] <= 0)
            continue;
        totals->compared_allocated[kind] += figures->of[FIGURE_ALLOCATED + kind];
        totals->compared_used[kind] += figures->of[FIGURE_USED + kind];
    }
    if (!use->job) {
        totals->outside_gpu_ms += (int64_t)figures->of[FIGURE_ALLOCATED + KIND_GPU];
        totals->outside_cost += (int64_t)figures->of[FIGURE_COST];
        return;
    }
    totals->jobs += use->job != totals->last_job;
    totals->last_job = use->job;
    totals->mem_peak = MAX(totals->mem_peak, use->mem_peak);
}

/* Not rounded, so that these add up too. */
static json_t *figure_json(__int128 figure, int64_t scale)
{
    return figure <= INT64_MAX ? json_from_scaled((int64_t)figure, scale)
                               : json_real((double)figure / (double)scale);
}

void totals_describe(const struct totals *totals, bool has_prices, json_t *row)
{
    static const char *const names[KINDS] = { "cpu_seconds", "mem_byte_seconds", "gpu_seconds" };
    static const char *const short_names[KINDS] = { "cpus", "mem", "gpus" };
    const __int128 *sums = totals->sums.of;
    json_t *allocated = json_object(), *used = json_object(), *efficiency = json_object(),
           *measured = json_object();
    for (enum kind kind = 0; kind < KINDS; kind++) {
        int64_t scale = kind == KIND_MEM ? 1 : SECOND_MS;
        double compared = (double)totals->compared_allocated[kind];
        json_object_set_new(allocated, names[kind],
                            figure_json(sums[FIGURE_ALLOCATED + kind], scale));
        json_object_set_new(used, names[kind],
                            totals->measured[kind] ? figure_json(sums[FIGURE_USED + kind], scale)
                                                   : json_null());
        json_object_set_new(measured, short_names[kind],
                            figure_json(totals->compared_allocated[kind], scale));
        json_object_set_new(
            efficiency, short_names[kind],
            compared > 0
                ? json_real(round((double)totals->compared_used[kind] / compared * 10000) / 10000)
                : json_null());
    }
    json_object_set_new(used, "mem_peak", json_from_figure(totals->mem_peak ?: -1));
    json_object_update_new(
        row,
        json_pack("{sI so so so so so so so? so? s{so so?}}", "jobs", (json_int_t)totals->jobs,
                  "run_seconds", figure_json(sums[FIGURE_RUN], SECOND_MS), "allocated", allocated,
                  "used", used, "efficiency", efficiency, "compared", measured, "waste_seconds",
                  figure_json(sums[FIGURE_WASTE], 1000000), "cost",
                  has_prices ? figure_json(sums[FIGURE_COST], MONEY_SCALE) : NULL, "wasted_cost",
                  has_prices ? figure_json(sums[FIGURE_WASTED_COST], MONEY_SCALE) : NULL, "outside",
                  "gpu_seconds", figure_json(totals->outside_gpu_ms, SECOND_MS), "cost",
                  has_prices ? figure_json(totals->outside_cost, MONEY_SCALE) : NULL));
}
