/* timer.h - calls a service back once, in a later turn of the loop. */
#pragma once

#include "base/clock.h"

struct event_base;
struct timer;

typedef void timer_fn(void *context);

/* `fire` may be NULL, where the turn that the timer causes does the rest. */
struct timer *timer_new(struct event_base *loop, timer_fn *fire, void *context);
void timer_free(struct timer *timer);

/* In place of any time that was set before. NEVER stops it. */
void timer_set(struct timer *timer, int64_t delay_ms);
/* The same, unless it is to fire sooner. */
void timer_set_within(struct timer *timer, int64_t delay_ms);
