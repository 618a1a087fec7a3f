/* A period as the dashboard draws it: allocated beside used in even steps, the longest attempts,
 * and the largest waste. */
#include <math.h>

#include "tools/report/report.h"

enum { STEPS = 120, BARS_MAX = 300, WASTERS = 8 };

struct bar {
    int64_t job, from, until; /* within the period */
    int attempt;
};

struct timeline {
    int64_t since, now;
    int64_t step_ms;
    struct totals steps[STEPS];
    struct bar bars[2 * BARS_MAX]; /* the longest so far, until the shorter half is dropped */
    size_t n_bars, n_attempts;
    int64_t length_to_beat;
};

static int compare_bars(const void *left, const void *right)
{
    const struct bar *a = left, *b = right;
    int64_t longer = (b->until - b->from) - (a->until - a->from);
    return longer ? (longer > 0 ? 1 : -1) : (a->job > b->job) - (a->job < b->job);
}

static void keep_longest(struct timeline *timeline)
{
    qsort(timeline->bars, timeline->n_bars, sizeof *timeline->bars, compare_bars);
    timeline->n_bars = MIN(timeline->n_bars, BARS_MAX);
    if (timeline->n_bars == BARS_MAX)
        timeline->length_to_beat =
            timeline->bars[BARS_MAX - 1].until - timeline->bars[BARS_MAX - 1].from;
}

static void add_attempt(void *argument, const struct meter *meter, const struct metered *metered)
{
    struct timeline *timeline = argument;
    const struct attempt_use *use = &metered->use;
    const struct holding *holding = metered->holding;
    int64_t since = timeline->since, now = timeline->now, step = timeline->step_ms;
    struct bar bar = { use->job, MAX(use->started_at, since), MIN(use->ended_at ?: now, now),
                       use->attempt };
    for (int64_t at = bar.from, next; at < bar.until; at = next) {
        int64_t number = (at - since) / step;
        next = since + (number + 1) * step;
        for (const struct portion *it = holding->portions;
             it != holding->portions + holding->n_portions; it++) {
            struct figures figures;
            meter_read(meter, metered, it, (struct time_range){ at, next }, &figures);
            totals_add(&timeline->steps[number], metered, it, &figures);
        }
    }
    if (!use->ended_at) /* the scene has those, and fresher */
        return;
    timeline->n_attempts++;
    if (bar.until - bar.from > timeline->length_to_beat)
        timeline->bars[timeline->n_bars++] = bar;
    if (timeline->n_bars == COUNT_OF(timeline->bars))
        keep_longest(timeline);
}

static json_t *mean_json(const struct timeline *timeline, enum kind kind, __int128 sum)
{
    double mean = (double)sum * (kind == KIND_MEM ? SECOND_MS : 1) / (double)timeline->step_ms;
    return json_real(round(mean * 1000) / 1000);
}

static json_t *curves_json(const struct timeline *timeline, enum kind kind)
{
    json_t *allocated = json_array(), *used = json_array();
    for (const struct totals *it = timeline->steps; it != timeline->steps + STEPS; it++) {
        json_array_append_new(allocated,
                              mean_json(timeline, kind, it->sums.of[FIGURE_ALLOCATED + kind]));
        json_array_append_new(used, it->measured[kind] || !it->sums.of[FIGURE_ALLOCATED + kind]
                                        ? mean_json(timeline, kind, it->sums.of[FIGURE_USED + kind])
                                        : json_null());
    }
    return json_pack("{so so}", "allocated", allocated, "used", used);
}

/* NULL for one that ran on another engine. */
static json_t *bar_json(struct store *store, const struct bar *bar)
{
    AUTO(job_record_free) struct job_record job;
    store_load_job(store, bar->job, JOB_FULL, &job);
    for (const struct attempt_record *it = job.attempts; it != job.attempts + job.n_attempts;
         it++) {
        if (it->number != bar->attempt || needs_are_remote(&job.spec.needs))
            continue;
        json_t *granted = grant_to_json(&it->grant);
        json_object_del(granted, "cpus");
        return json_pack("{sI so so so ss? so so so}", "id", (json_int_t)job.id, "name",
                         json_from_text(job.spec.name), "user", json_from_text(job.submitter.user),
                         "project", json_from_text(job.spec.needs.project ?: DEFAULT_PROJECT),
                         "ended_by", reason_code_name(it->outcome.reason.code), "granted", granted,
                         "started_at", json_from_time(it->started_at), "ended_at",
                         json_from_time(it->outcome.ended_at));
    }
    return NULL;
}

json_t *timeline_make(struct store *store, int64_t since, const json_t *facts)
{
    int64_t now = json_get_int(facts, "now");
    int64_t step_ms = MAX(howmany(now - (since ?: now - DAY_MS), STEPS), 1);
    AUTO_FREE struct timeline *timeline = xmalloc(sizeof *timeline);
    *timeline = (struct timeline){
        .since = now - STEPS * step_ms, .now = now, .step_ms = step_ms, .length_to_beat = -1
    };
    struct question question = {
        { BY_JOB }, 1, .range = { timeline->since, NEVER }, .limit = WASTERS
    };
    json_t *report = report_make(store, &question, facts, add_attempt, timeline);

    keep_longest(timeline);
    json_t *bars = json_array();
    for (size_t i = 0; i < timeline->n_bars; i++)
        json_array_append_new(bars, bar_json(store, &timeline->bars[i]));
    return json_pack("{so so so so so so sI so}", "since", json_from_time(timeline->since),
                     "step_seconds", json_from_scaled(step_ms, SECOND_MS), "cpus",
                     curves_json(timeline, KIND_CPU), "mem", curves_json(timeline, KIND_MEM),
                     "gpus", curves_json(timeline, KIND_GPU), "attempts", bars, "omitted",
                     (json_int_t)(timeline->n_attempts - timeline->n_bars), "report", report);
}
