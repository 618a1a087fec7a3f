/* meters.h - what the daemon has counted since it started, for /metrics. Starts as { 0 }. */
#pragma once

#include "base/json/json.h"
#include "base/map.h"
#include "model/job.h"

enum { HISTOGRAM_BOUNDS = 10 };

struct histogram {
    int64_t counts[HISTOGRAM_BOUNDS + 1];
    double sum;
};

struct meters {
    struct map projects;
    int64_t ended[JOB_STATE_COUNT];
    struct histogram passes, commits;
};

void meters_time(struct histogram *histogram, double seconds);
/* `project` is as in a job's needs. */
void meters_note_start(struct meters *meters, const char *project, int64_t waited_ms);
void meters_note_preemption(struct meters *meters, const char *project, bool paused);

json_t *meters_to_json(const struct meters *meters);
void meters_free(struct meters *meters);
