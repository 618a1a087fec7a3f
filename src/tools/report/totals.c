#include <math.h>

#include "tools/report/report.h"

static void add_kind(struct totals *totals, const struct period *period, enum kind kind,
                     double allocated, double used)
{
    const double *machine = period->machine.of;
    totals->allocated[kind] += allocated;
    if (used < 0)
        return;
    totals->measured[kind] = true;
    totals->used[kind] += used;
    if (allocated <= 0)
        return;
    totals->compared_allocated[kind] += allocated;
    totals->compared_used[kind] += used;
    if (machine[kind] > 0 && used < allocated)
        totals->waste +=
            (allocated - used) / machine[kind] / (machine[KIND_GPU] > 0 ? KINDS : KINDS - 1);
}

/* A paused job holds its memory and its cards, but no CPUs. */
void totals_add(struct totals *totals, const struct period *period, const struct attempt_use *use,
                const struct amounts_held *held, double part)
{
    int64_t ended_at = use->ended_at ?: period->now, held_ms = MAX(ended_at - use->started_at, 0);
    if (use->started_at < period->since && held_ms)
        part *= (double)MAX(ended_at - period->since, 0) / (double)held_ms;
    double seconds = part * (double)held_ms / SECOND_MS;
    double run_seconds = part * (double)MAX(held_ms - use->paused_ms, 0) / SECOND_MS;
    int64_t mem = use->mem_mean >= 0 ? use->mem_mean : use->mem_peak;
    double cards = held->of[KIND_GPU] * seconds;

    add_kind(totals, period, KIND_CPU, held->of[KIND_CPU] * run_seconds,
             use->cpu_ms < 0 ? -1 : part * (double)use->cpu_ms / SECOND_MS);
    add_kind(totals, period, KIND_MEM, held->of[KIND_MEM] * seconds,
             mem < 0 ? -1 : (double)mem * seconds);
    add_kind(totals, period, KIND_GPU, cards,
             use->gpu_permille < 0 ? -1 : cards * (double)use->gpu_permille / 1000);
    totals->jobs += use->job != totals->last_job;
    totals->last_job = use->job;
    totals->run_seconds += run_seconds;
    totals->mem_peak = MAX(totals->mem_peak, use->mem_peak);
}

static json_t *rounded(double value, double steps)
{
    return json_real(round(value * steps) / steps);
}

void totals_describe(const struct totals *totals, json_t *row)
{
    static const char *const names[KINDS] = { "cpu_seconds", "mem_byte_seconds", "gpu_seconds" };
    static const char *const short_names[KINDS] = { "cpus", "mem", "gpus" };
    json_t *allocated = json_object(), *used = json_object(), *efficiency = json_object();
    for (enum kind kind = 0; kind < KINDS; kind++) {
        double steps = kind == KIND_MEM ? 1 : 1000, compared = totals->compared_allocated[kind];
        json_object_set_new(allocated, names[kind], rounded(totals->allocated[kind], steps));
        json_object_set_new(used, names[kind],
                            totals->measured[kind] ? rounded(totals->used[kind], steps)
                                                   : json_null());
        json_object_set_new(efficiency, short_names[kind],
                            compared > 0 ? rounded(totals->compared_used[kind] / compared, 10000)
                                         : json_null());
    }
    json_object_set_new(used, "mem_peak", json_from_figure(totals->mem_peak ?: -1));
    json_object_update_new(
        row, json_pack("{sI so so so so so}", "jobs", (json_int_t)totals->jobs, "run_seconds",
                       rounded(totals->run_seconds, 1000), "allocated", allocated, "used", used,
                       "efficiency", efficiency, "waste_seconds", rounded(totals->waste, 1000)));
}
