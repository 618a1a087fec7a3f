#include "daemon/core/stall.h"

#include <event2/event.h>

#include "base/clock.h"
#include "base/log.h"

enum { PAUSE_MIN_MS = 50, PAUSE_MAX_MS = 3000 };

static void on_timer(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    struct stall *stall = argument;
    stall->active = false;
    *stall->over = true;
}

void stall_init(struct stall *stall, struct event_base *loop, bool *over)
{
    *stall = (struct stall){ .timer = evtimer_new(loop, on_timer, stall), .over = over };
}

void stall_begin(struct stall *stall, const char *trouble)
{
    if (stall->active)
        return;
    int64_t now = clock_steady_ms();
    bool recurs = stall->trouble && now - stall->began_at < 2 * PAUSE_MAX_MS;
    if (!recurs)
        log_line(STALL_NOTE, trouble);
    free(stall->trouble);
    stall->trouble = xstrdup(trouble);
    stall->pause_ms = recurs ? MIN(2 * stall->pause_ms, PAUSE_MAX_MS) : PAUSE_MIN_MS;
    stall->began_at = now;
    stall->active = true;
    struct timeval pause = clock_timeval(stall->pause_ms);
    event_add(stall->timer, &pause);
}

void stall_free(struct stall *stall)
{
    if (stall->timer)
        event_free(stall->timer);
    free(stall->trouble);
}
