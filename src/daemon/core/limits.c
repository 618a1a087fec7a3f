#include "daemon/core/limits.h"
#include "daemon/core/accounts.h"

#include <inttypes.h>
#include <unistd.h>

/* One request is one commit, for which everybody else waits: about a second for this many. */
enum { USUAL_QUEUE = 100000 };

int limits_check_time(const struct daemon *daemon, int64_t asked_ms, struct error *err)
{
    int64_t most = daemon_config(daemon)->limits.max_time_ms;
    if (!most || asked_ms <= most)
        return 0;
    return error_set(err, ERANGE,
                     "the job asks for %s, but a job may run for %s (limits.max_time); lower -t",
                     format_span_exact(asked_ms).text, format_span_exact(most).text);
}

int limits_check_queue(struct daemon *daemon, int64_t uid, int64_t more, struct error *err)
{
    int64_t most = daemon_config(daemon)->limits.per_user.queued_jobs
                       ?: uid == geteuid() ? 0
                                           : USUAL_QUEUE;
    int64_t waiting = (int64_t)sched_count_waiting(daemon_sched(daemon), uid) +
                      account_of(daemon, uid)->unadded_jobs;
    if (!most || waiting + more <= most)
        return 0;
    return error_set(err, ERANGE,
                     "that would make %" PRId64 " waiting jobs, but a user may have %" PRId64
                     " (limits.per_user.queued_jobs); queue fewer, or wait for some to start",
                     waiting + more, most);
}

int64_t limits_cap_time(const struct daemon *daemon, int64_t ms)
{
    int64_t most = daemon_config(daemon)->limits.max_time_ms;
    return most ? MIN(ms ?: most, most) : ms;
}
