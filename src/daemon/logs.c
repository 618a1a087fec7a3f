#include "daemon/logs.h"

#include <inttypes.h>
#include <unistd.h>

#include "daemon/accounts.h"

/* So that no folder grows huge. */
enum { LOGS_IN_A_FOLDER = 1000 };

static char *usual_path(int64_t job, int attempt)
{
    return xasprintf("logs/%" PRId64 "/%" PRId64 ".%d.log", job / LOGS_IN_A_FOLDER, job, attempt);
}

char *logs_path(const struct daemon *daemon, const struct job_record *job, int attempt,
                bool absolute)
{
    if (job->spec.attached)
        return NULL;
    struct task task = job_record_task(job);
    if (job->spec.output)
        return spec_output_path(&job->spec, job->id, &task);
    AUTO_FREE char *path = usual_path(job->id, attempt);
    return absolute ? xasprintf("%s/%s", daemon->paths->state, path) : TAKE(path);
}

/* Not all of it, or one log that was cut would push out every other. */
int64_t logs_running_space(const struct daemon *daemon)
{
    int64_t limit = daemon->config->limits.per_user.log_space;
    return limit - limit / 8;
}

void logs_settle(struct daemon *daemon, struct attempt_id ended)
{
    AUTO_FREE char *path = usual_path(ended.job, ended.number);
    struct stat info;
    if (stat(path, &info) < 0 || !info.st_size)
        return;
    struct account *owner = account_of(daemon, store_job_owner(daemon->store, ended.job));
    store_add_log(daemon->store,
                  &(struct stored_log){ owner->uid, ended.job, ended.number, info.st_size });
    int64_t limit = daemon->config->limits.per_user.log_space;
    if (owner->log_bytes >= 0)
        owner->log_bytes += info.st_size;
    else if (limit)
        owner->log_bytes = store_log_bytes(daemon->store, owner->uid);
    for (struct stored_log old; limit && owner->log_bytes > limit &&
                                store_take_oldest_log(daemon->store, owner->uid, &old);) {
        AUTO_FREE char *old_path = usual_path(old.job, old.attempt);
        unlink(old_path);
        owner->log_bytes -= old.bytes;
    }
}
