/* series.h - a figure over time, in bounded room: when that is full, its steps double. */
#pragma once

#include "base/json/json.h"

enum { SERIES_POINTS = 64 };

/* Starts as { 0 }. Times count from the start of the attempt. */
struct series {
    int doublings; /* of a step of one second */
    int64_t until_ms;
    double sums[SERIES_POINTS];
    int64_t known_ms[SERIES_POINTS];
};

/* `value` has held since the last call; a negative one is unknown. */
void series_add(struct series *series, int64_t until_ms, int64_t value);

/* Over the time for which it is known; -1 if there is none. */
int64_t series_mean(const struct series *series);

/* {"step_seconds", "values"}: each step's mean over `scale`, or null. */
json_t *series_to_json(const struct series *series, int64_t scale);
struct series series_from_json(const json_t *json, int64_t scale);
