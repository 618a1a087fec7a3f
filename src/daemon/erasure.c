#include "daemon/erasure.h"

#include <event2/event.h>

#include "base/clock.h"
#include "daemon/daemon.h"

#define DEFAULT_AGE_MS (30 * DAY_MS)

enum { JOBS_AT_ONCE = 200 };
/* Between rounds, so that a stream of short jobs is taken in batches; and before looking again at
 * what is still needed, or still being read. */
#define REST_MS (2 * SECOND_MS)

struct erasure {
    struct daemon *daemon;
    struct event *timer;
    int64_t due_at;  /* on the wall clock; NEVER if the timer is not set */
    bool clears_log; /* after the next commit */
};

int64_t erasure_age_ms(const struct daemon *daemon)
{
    return daemon->config->retention.max_age_ms ?: DEFAULT_AGE_MS;
}

static void wake_by(struct erasure *erasure, int64_t at)
{
    if (at >= erasure->due_at)
        return;
    erasure->due_at = at;
    struct timeval delay = clock_timeval(MAX(at - clock_wall_ms(), 0));
    event_add(erasure->timer, &delay);
}

static void on_timer(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    struct erasure *erasure = argument;
    struct daemon *daemon = erasure->daemon;
    int64_t now = clock_wall_ms(), age = erasure_age_ms(daemon);
    erasure->due_at = NEVER;
    if (daemon->outage.active)
        return;
    if (store_erase_environments(daemon->store, now - age, JOBS_AT_ONCE) == JOBS_AT_ONCE) {
        wake_by(erasure, now + 1);
        return;
    }
    int64_t oldest = store_oldest_environment(daemon->store);
    if (oldest)
        wake_by(erasure, MAX(oldest + age, now + REST_MS));
    erasure->clears_log = true;
}

struct erasure *erasure_new(struct daemon *daemon)
{
    struct erasure *erasure = xmalloc(sizeof *erasure);
    *erasure =
        (struct erasure){ daemon, evtimer_new(daemon->loop, on_timer, erasure), .due_at = NEVER };
    return erasure;
}

void erasure_free(struct erasure *erasure)
{
    if (!erasure)
        return;
    event_free(erasure->timer);
    free(erasure);
}

void erasure_stir(struct erasure *erasure)
{
    wake_by(erasure, clock_wall_ms());
}

void erasure_note_end(struct erasure *erasure, int64_t ended_at)
{
    wake_by(erasure, ended_at + erasure_age_ms(erasure->daemon));
}

void erasure_after_commit(struct erasure *erasure)
{
    if (erasure->clears_log && !store_clear_log(erasure->daemon->store))
        wake_by(erasure, clock_wall_ms() + REST_MS);
    erasure->clears_log = false;
}
