#include "daemon/core/limits.h"
#include "config/max_time.h"
#include "daemon/core/accounts.h"

#include <inttypes.h>
#include <unistd.h>

/* One request is one commit, for which everybody else waits: about a second for this many. */
enum { USUAL_QUEUE = 100000 };

static struct max_time find_max_time(const struct daemon *daemon, int64_t uid,
                                     const struct needs *needs, const char *partition)
{
    return max_time_find(daemon_config(daemon), sched_machine(daemon_sched(daemon)),
                         account_standing(daemon, uid), needs->project, partition);
}

int limits_check_time(const struct daemon *daemon, int64_t uid, const struct needs *needs,
                      const char *partition, struct error *err)
{
    struct max_time most = find_max_time(daemon, uid, needs, partition);
    if (!most.ms || needs->time_ms <= most.ms)
        return 0;
    return error_set(err, ERANGE, "the job asks for %s, but %s; lower -t",
                     format_span_exact(needs->time_ms).text, most.text);
}

int limits_check_queue(struct daemon *daemon, int64_t uid, int64_t more, struct error *err)
{
    struct limit_source source = account_limit_source(daemon, uid, USER_LIMIT(queued_jobs));
    int64_t most = account_limits(daemon, uid).queued_jobs
                       ?: uid == geteuid() || source.named ? 0
                                                           : USUAL_QUEUE;
    int64_t waiting = (int64_t)sched_count_waiting(daemon_sched(daemon), uid) +
                      account_of(daemon, uid)->unadded_jobs;
    if (!most || waiting + more <= most)
        return 0;
    return error_set(err, ERANGE,
                     "that would make %" PRId64 " waiting jobs, but %s may have %" PRId64
                     " (%s.queued_jobs); queue fewer, or wait for some to start",
                     waiting + more, source.who, most, source.place);
}

int64_t limits_cap_time(const struct daemon *daemon, int64_t uid, const struct needs *needs)
{
    int64_t ms = MIN(needs->time_ms ?: NEVER,
                     find_max_time(daemon, uid, needs, needs->partition).ms ?: NEVER);
    int64_t longest = sched_longest_limit(daemon_sched(daemon), uid, needs) ?: NEVER;
    return MIN(ms, longest) == NEVER ? 0 : MIN(ms, longest);
}
