#include "daemon/services/erasure.h"

#include <event2/event.h>

#include "base/clock.h"
#include "daemon/core/daemon.h"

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
    return daemon_config(daemon)->retention.max_age_ms ?: DEFAULT_AGE_MS;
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
    if (daemon_outage(daemon))
        return;
    if (store_erase_environments(daemon_store(daemon), now - age, JOBS_AT_ONCE) == JOBS_AT_ONCE) {
        wake_by(erasure, now + 1);
        return;
    }
    int64_t oldest = store_oldest_environment(daemon_store(daemon));
    if (oldest)
        wake_by(erasure, MAX(oldest + age, now + REST_MS));
    erasure->clears_log = true;
}

static void *create(struct daemon *daemon)
{
    struct erasure *erasure = xmalloc(sizeof *erasure);
    *erasure = (struct erasure){ daemon, evtimer_new(daemon_loop(daemon), on_timer, erasure),
                                 .due_at = NEVER };
    return erasure;
}

static void destroy(void *context)
{
    struct erasure *erasure = context;
    event_free(erasure->timer);
    free(erasure);
}

static void configure(void *erasure, const json_t *resolved)
{
    (void)resolved;
    wake_by(erasure, clock_wall_ms());
}

static void on_action(void *context, const struct action *action)
{
    if (action->kind != ACTION_RECORD || !job_state_is_final(action->state))
        return;
    struct erasure *erasure = context;
    int64_t ended_at = action->outcome ? action->outcome->ended_at : clock_wall_ms();
    wake_by(erasure, ended_at + erasure_age_ms(erasure->daemon));
}

static void after_commit(void *context)
{
    struct erasure *erasure = context;
    if (erasure->clears_log && !store_clear_log(daemon_store(erasure->daemon)))
        wake_by(erasure, clock_wall_ms() + REST_MS);
    erasure->clears_log = false;
}

const struct service erasure_service = {
    .name = "erasure",
    .create = create,
    .destroy = destroy,
    .configure = configure,
    .on_action = on_action,
    .after_commit = after_commit,
};
