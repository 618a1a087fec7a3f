#include "daemon/core/logs.h"

#include <dirent.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backend/engine/script.h"
#include "base/os/file.h"
#include "daemon/core/accounts.h"

/* So that no folder grows huge. */
enum { LOGS_IN_A_FOLDER = 1000 };

char *logs_file(struct attempt_id id, enum attempt_file file)
{
    static const char *const endings[ATTEMPT_FILES] = { "log", "use", "gpu" };
    return xasprintf("logs/%" PRId64 "/%" PRId64 ".%d.%s", id.job / LOGS_IN_A_FOLDER, id.job,
                     id.number, endings[file]);
}

/* Among the names in which `after` follows a number. */
static int64_t highest_number_in(const char *path, char after)
{
    AUTO(close_folder) DIR *folder = opendir(path);
    int64_t highest = 0;
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        char *rest;
        int64_t number = strtoll(entry->d_name, &rest, 10);
        if (*rest == after && number < JOB_ID_MAX / LOGS_IN_A_FOLDER)
            highest = MAX(highest, number);
    }
    return highest;
}

int64_t logs_last_job(void)
{
    int64_t last = highest_number_in("logs", '\0');
    AUTO_FREE char *folder = xasprintf("logs/%" PRId64, last);
    return MAX(highest_number_in(folder, '.'), last * LOGS_IN_A_FOLDER - 1);
}

char *logs_spool_folder(const struct job_record *job, int attempt)
{
    AUTO_JSON json_t *remote = (size_t)attempt <= job->n_attempts
                                   ? attempt_remote_json(&job->attempts[attempt - 1])
                                   : NULL;
    return json_get_text(remote, "folder");
}

char *logs_path(const struct daemon *daemon, const struct job_record *job, int attempt,
                bool absolute)
{
    if (job->spec.attached)
        return NULL;
    struct task task = job_record_task(job);
    if (job->spec.output)
        return spec_file_path(&job->spec, job->spec.output, job->id, &task);
    AUTO_FREE char *folder = logs_spool_folder(job, attempt);
    if (folder)
        return xasprintf("%s/" REMOTE_LOG_FILE, folder);
    AUTO_FREE char *path = logs_file((struct attempt_id){ job->id, attempt }, FILE_LOG);
    return absolute ? xasprintf("%s/%s", daemon_paths(daemon)->state, path) : TAKE(path);
}

/* Not all of it, or one log that was cut would push out every other. */
int64_t logs_running_space(const struct daemon *daemon, int64_t uid)
{
    int64_t limit = account_limits(daemon, uid).log_space;
    return limit - limit / 8;
}

static int64_t size_of_files(struct attempt_id id)
{
    int64_t bytes = 0;
    for (enum attempt_file file = 0; file < ATTEMPT_FILES; file++) {
        AUTO_FREE char *path = logs_file(id, file);
        struct stat info;
        bytes += stat(path, &info) == 0 ? info.st_size : 0;
    }
    return bytes;
}

void logs_count(struct daemon *daemon, int64_t uid, int64_t bytes)
{
    struct account *counted[] = { account_of(daemon, uid), account_of(daemon, EVERYBODY) };
    for (size_t i = 0; i < COUNT_OF(counted); i++)
        if (counted[i]->log_bytes >= 0)
            counted[i]->log_bytes += bytes;
}

int64_t logs_bytes(struct daemon *daemon, int64_t uid)
{
    struct account *account = account_of(daemon, uid);
    if (account->log_bytes < 0)
        account->log_bytes = store_log_bytes(daemon_store(daemon), uid);
    return account->log_bytes;
}

static void remove_log(struct daemon *daemon, const struct stored_log *log)
{
    for (enum attempt_file file = 0; file < ATTEMPT_FILES; file++) {
        AUTO_FREE char *path = logs_file((struct attempt_id){ log->job, log->attempt }, file);
        unlink(path);
    }
    logs_count(daemon, log->uid, -log->bytes);
}

void logs_settle(struct daemon *daemon, struct attempt_id ended)
{
    int64_t bytes = size_of_files(ended);
    if (!bytes)
        return;
    struct account *owner = account_of(daemon, store_job_owner(daemon_store(daemon), ended.job));
    store_add_log(daemon_store(daemon),
                  &(struct stored_log){ owner->uid, ended.job, ended.number, bytes });
    logs_count(daemon, owner->uid, bytes);
    int64_t limit = account_limits(daemon, owner->uid).log_space;
    for (struct stored_log old; limit && logs_bytes(daemon, owner->uid) > limit &&
                                store_take_oldest_log(daemon_store(daemon), owner->uid, &old);)
        remove_log(daemon, &old);
}
