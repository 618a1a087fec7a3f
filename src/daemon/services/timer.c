#include "daemon/services/timer.h"

#include <event2/event.h>

struct timer {
    timer_fn *fire;
    void *context;
    int64_t due_at; /* on the steady clock; NEVER if it is not set */
    struct event *event;
};

static void on_due(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    struct timer *timer = argument;
    timer->due_at = NEVER;
    if (timer->fire)
        timer->fire(timer->context);
}

struct timer *timer_new(struct event_base *loop, timer_fn *fire, void *context)
{
    struct timer *timer = xmalloc(sizeof *timer);
    *timer = (struct timer){ fire, context, NEVER, evtimer_new(loop, on_due, timer) };
    return timer;
}

void timer_free(struct timer *timer)
{
    event_free(timer->event);
    free(timer);
}

void timer_set(struct timer *timer, int64_t delay_ms)
{
    event_del(timer->event);
    timer->due_at = NEVER;
    timer_set_within(timer, delay_ms);
}

void timer_set_within(struct timer *timer, int64_t delay_ms)
{
    if (delay_ms == NEVER || clock_steady_ms() + delay_ms >= timer->due_at)
        return;
    timer->due_at = clock_steady_ms() + delay_ms;
    struct timeval delay = clock_timeval(MAX(delay_ms, 0));
    event_add(timer->event, &delay);
}
