/* stall.h - a pause in starting jobs, after a start failed through no fault of the job's own.
 *
 * Without it, a full disk or a lack of processes would spin the daemon or fail the whole queue. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define STALL_NOTE "jobs cannot be started, which is tried again every few seconds: %s"

struct event_base;

struct stall {
    bool active;
    char *trouble;
    int64_t pause_ms, began_at;
    struct event *timer;
    bool *over;
};

/* Sets *over whenever a pause ends. */
void stall_init(struct stall *stall, struct event_base *loop, bool *over);
void stall_begin(struct stall *stall, const char *trouble);
void stall_free(struct stall *stall);
