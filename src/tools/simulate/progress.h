/* progress.h - a bar on stderr, if that is a terminal, once a run has proved to be long. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct progress {
    const char *unit; /* "jobs" */
    size_t total;
    int64_t due_ms;
    bool drawn;
};

struct progress progress_start(size_t total, const char *unit);
/* Cheap enough to call at every step. */
void progress_update(struct progress *progress, size_t done);
/* Leaves no trace of the bar. */
void progress_end(struct progress *progress);
