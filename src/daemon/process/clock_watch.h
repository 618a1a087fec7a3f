/* clock_watch.h - noticing that the wall clock has been set. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct event_base;

struct clock_watch {
    int64_t booted_at; /* as the stored times have it */
    struct event *event;
    bool was_set; /* however little, or the machine has slept; for the daemon to clear */
};

/* From now on, a step ends a turn of the loop. */
void clock_watch_init(struct clock_watch *watch, struct event_base *loop);
/* How far the clock is ahead of the stored times; 0 if too little to matter. */
int64_t clock_watch_step(const struct clock_watch *watch);
void clock_watch_free(struct clock_watch *watch);
