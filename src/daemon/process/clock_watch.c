#include "daemon/process/clock_watch.h"

#include <event2/event.h>
#include <stdlib.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"

enum { TOLERANCE_MS = 10000 };

/* The timer never expires; the kernel cancels it when the clock is set, or the machine wakes. */
static void arm(evutil_socket_t timer, short what, void *watch)
{
    (void)what;
    ((struct clock_watch *)watch)->was_set = true;
    const struct itimerspec never = { .it_value.tv_sec =
                                          sizeof(time_t) > 4 ? INT64_C(1) << 33 : INT32_MAX };
    timerfd_settime(timer, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &never, NULL);
}

void clock_watch_init(struct clock_watch *watch, struct event_base *loop)
{
    *watch = (struct clock_watch){ .booted_at = clock_boot_wall_ms() };
    int timer = timerfd_create(CLOCK_REALTIME, TFD_NONBLOCK | TFD_CLOEXEC);
    if (timer < 0)
        return; /* the next turn notices */
    arm(timer, 0, watch);
    watch->event = event_new(loop, timer, EV_READ | EV_PERSIST, arm, watch);
    event_add(watch->event, NULL);
}

int64_t clock_watch_step(const struct clock_watch *watch)
{
    int64_t step = clock_boot_wall_ms() - watch->booted_at;
    return llabs(step) > TOLERANCE_MS ? step : 0;
}

void clock_watch_free(struct clock_watch *watch)
{
    if (!watch->event)
        return;
    int timer = event_get_fd(watch->event);
    event_free(watch->event);
    close(timer);
}
