#include "model/series.h"

#include "base/text/units.h"

enum { DOUBLINGS_MAX = 32 };

static int64_t step_of(const struct series *series)
{
    return SECOND_MS << series->doublings;
}

static void halve(struct series *series)
{
    struct series old = *series;
    *series = (struct series){ .doublings = old.doublings + 1, .until_ms = old.until_ms };
    for (size_t i = 0; i < SERIES_POINTS; i++) {
        series->sums[i / 2] += old.sums[i];
        series->known_ms[i / 2] += old.known_ms[i];
    }
}

void series_add(struct series *series, int64_t until_ms, int64_t value)
{
    while (until_ms > SERIES_POINTS * step_of(series))
        halve(series);
    int64_t step = step_of(series);
    while (series->until_ms < until_ms) {
        int64_t point = series->until_ms / step;
        int64_t span = MIN(until_ms, (point + 1) * step) - series->until_ms;
        series->sums[point] += value < 0 ? 0 : (double)value * (double)span;
        series->known_ms[point] += value < 0 ? 0 : span;
        series->until_ms += span;
    }
}

static int64_t mean(double sum, int64_t ms)
{
    return ms ? (int64_t)(sum / (double)ms + 0.5) : -1;
}

int64_t series_mean(const struct series *series)
{
    double sum = 0;
    int64_t ms = 0;
    for (size_t i = 0; i < SERIES_POINTS; i++) {
        sum += series->sums[i];
        ms += series->known_ms[i];
    }
    return mean(sum, ms);
}

json_t *series_to_json(const struct series *series, int64_t scale)
{
    json_t *values = json_array();
    for (int64_t i = 0; i < howmany(series->until_ms, step_of(series)); i++) {
        int64_t value = mean(series->sums[i], series->known_ms[i]);
        json_array_append_new(values, value < 0 ? json_null() : json_from_scaled(value, scale));
    }
    return json_pack("{sI so}", "step_seconds", (json_int_t)1 << series->doublings, "values",
                     values);
}

struct series series_from_json(const json_t *json, int64_t scale)
{
    struct series series = { 0 };
    while (series.doublings < DOUBLINGS_MAX &&
           INT64_C(1) << series.doublings < json_get_int(json, "step_seconds"))
        series.doublings++;
    JSON_FOREACH(value, json_object_get(json, "values"))
        series_add(&series, series.until_ms + step_of(&series),
                   json_is_number(value) ? json_to_scaled(value, scale) : -1);
    return series;
}
