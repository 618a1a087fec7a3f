/* swf.h - reads a log in the Standard Workload Format, and cleans it as docs/simulate.md says. */
#pragma once

#include "base/text/units.h"

/* With each job at most SPAN_LIMIT_MS long, no time in a replay can overflow. */
enum { SWF_JOBS_MAX = 5000000 };

struct swf_job {
    size_t line; /* in the file; it breaks ties */
    int64_t user;
    int64_t processors;
    int64_t submit_ms;
    int64_t run_ms, limit_ms; /* 0 < run_ms <= limit_ms */
};

struct swf_log {
    int64_t processors;
    struct swf_job *jobs; /* at least one, in order of submission; each fits the machine */
    size_t n_jobs;
    size_t dropped;
};

/* *log starts as { 0 }, and is the caller's to free even on failure. */
int swf_read(const char *path, struct swf_log *log, struct error *err);
void swf_free(struct swf_log *log);
