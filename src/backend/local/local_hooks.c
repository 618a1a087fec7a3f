/* An attempt's hooks: starting them, and finding out how they went. */
#include <event2/event.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "backend/local/local.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/os/crash.h"

enum { PEEK_MS = 250, AFTER_TRIES_MAX = 3 };

void local_set_hooks(struct backend *backend, struct job_hooks hooks)
{
    ((struct local *)backend)->hooks = hooks;
}

static json_t *order_for(const struct attempt *attempt, enum hook_kind kind,
                         const struct outcome *outcome)
{
    const struct job_hooks *hooks = &attempt->local->hooks;
    return hooks->order ? hooks->order(hooks->context, kind, attempt->id.job, outcome) : NULL;
}

static struct hook_note read_note(const struct attempt *attempt, enum hook_kind kind)
{
    AUTO_FREE char *path = record_path(attempt->id.job, attempt->id.number, "");
    return hook_note_read(path, kind);
}

/* For when the attempt's pipe has no reader, so that nobody keeps the hook's time. */
static struct hook_note take_note(const struct attempt *attempt, enum hook_kind kind)
{
    struct hook_note note = read_note(attempt, kind);
    if (!note.ended && !attempt->lost && process_exists(note.process))
        process_kill_group(note.process.pid, SIGKILL);
    return note;
}

/* Nothing else tells that the hook has given way to the shim. */
static void peek(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    struct attempt *attempt = argument;
    struct hook_note note = read_note(attempt, HOOK_BEFORE_JOB);
    const struct job_hooks *hooks = &attempt->local->hooks;
    if (note.ended)
        event_free(TAKE(attempt->peek));
    if (note.passed_at) {
        hooks->prepared(hooks->context, attempt->id.job, note.passed_at);
        hooks->ended(hooks->context, HOOK_BEFORE_JOB, attempt->id.job, NULL);
    }
}

static void begin_peeking(struct attempt *attempt)
{
    struct timeval pause = clock_timeval(PEEK_MS);
    attempt->peek = event_new(attempt->local->loop, -1, EV_PERSIST, peek, attempt);
    event_add(attempt->peek, &pause);
}

int local_launch(struct attempt *attempt, const struct launch *launch, int control, int client,
                 struct error *err)
{
    struct local *local = attempt->local;
    AUTO_JSON json_t *order = order_for(attempt, HOOK_BEFORE_JOB, NULL);
    if (!order) {
        /* A reload may have removed the hook since the start was decided. */
        if (local->hooks.prepared)
            local->hooks.prepared(local->hooks.context, attempt->id.job, 0);
        return shims_launch(local->shims, launch, control, client, err);
    }
    begin_peeking(attempt);
    return shims_run_hook(
        local->shims,
        &(struct hook_start){ HOOK_BEFORE_JOB, attempt->id, order, launch, control, client }, err);
}

void local_recover_hooks(struct attempt *attempt, bool is_held)
{
    AUTO_RECORD struct record record = { 0 };
    local_read_record(attempt, &record);
    struct hook_note before = read_note(attempt, HOOK_BEFORE_JOB);
    const struct job_hooks *hooks = &attempt->local->hooks;
    if (before.began && !before.ended)
        begin_peeking(attempt);
    else if (before.passed_at || record.marked)
        hooks->prepared(hooks->context, attempt->id.job, before.passed_at);
    attempt->cleaning =
        is_held && (record.ended || record.excused) && read_note(attempt, HOOK_AFTER_JOB).began;
}

/* So that whoever reads the record after the hook comes to the same result. An empty record beside
 * a pipe would say that the job never ran, so a missing pipe is made last. */
static int record_result(const struct attempt *attempt, const struct outcome *outcome,
                         const char *trouble)
{
    AUTO_RECORD struct record record = { 0 };
    AUTO_FREE char *path = record_path(attempt->id.job, attempt->id.number, "");
    AUTO_FREE char *pipe = record_path(attempt->id.job, attempt->id.number, PIPE_SUFFIX);
    if (local_read_record(attempt, &record) == -ENOENT)
        unlink(pipe);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    int result = fd < 0         ? -errno
                 : record.ended ? 0
                 : outcome      ? record_write_outcome(fd, outcome)
                                : record_write_excuse(fd, trouble ?: "");
    return result ?: attempt_files_complete(attempt->id);
}

static int start_after(struct attempt *attempt, const json_t *order, const struct outcome *outcome,
                       const char *trouble, struct error *err)
{
    int result = record_result(attempt, outcome, trouble);
    if (result < 0)
        return error_set(err, EIO, "cannot write the job's record: %s", strerror(-result));
    crash_point("hook-after-due");
    AUTO_CLOSE int control = local_open_pipe(attempt, err);
    if (control < 0)
        return control;
    return shims_run_hook(
        attempt->local->shims,
        &(struct hook_start){ HOOK_AFTER_JOB, attempt->id, order, NULL, control, -1 }, err);
}

bool local_clean_up(struct attempt *attempt, const struct outcome *outcome, const char *trouble)
{
    const struct job_hooks *hooks = &attempt->local->hooks;
    int64_t job = attempt->id.job;
    if (attempt->peek) /* a short job ends between two peeks */
        peek(-1, 0, attempt);
    if (!outcome && !take_note(attempt, HOOK_BEFORE_JOB).began)
        return false;
    AUTO_JSON json_t *order = order_for(attempt, HOOK_AFTER_JOB, outcome);
    if (!order)
        return false;
    struct hook_note note = take_note(attempt, HOOK_AFTER_JOB);
    if (!note.ended && attempt->after_tries++ < AFTER_TRIES_MAX) {
        struct error err;
        attempt->cleaning = true;
        if (start_after(attempt, order, outcome, trouble, &err) < 0) {
            log_line("job %" PRId64 ": the after_job hook must wait: %s", job, err.text);
            local_settle_later(attempt);
        }
        return true;
    }
    hooks->ended(hooks->context, HOOK_AFTER_JOB, job,
                 !note.ended     ? "could not be run to its end"
                 : *note.failure ? note.failure
                                 : NULL);
    return false;
}

struct hook_note local_conclude_before(const struct attempt *attempt)
{
    struct hook_note note = read_note(attempt, HOOK_BEFORE_JOB);
    if (note.began && !note.ended)
        snprintf(note.failure, sizeof note.failure, "was cut short");
    return note;
}

int64_t local_job_of_hook(const struct local *local, pid_t pid)
{
    MAP_FOREACH(struct attempt, attempt, &local->attempts) {
        if (!attempt->peek && !attempt->cleaning)
            continue;
        struct hook_note note =
            read_note(attempt, attempt->cleaning ? HOOK_AFTER_JOB : HOOK_BEFORE_JOB);
        if (note.process.pid && !note.ended && getsid(pid) == note.process.pid)
            return attempt->id.job;
    }
    return 0;
}

void local_explain(struct backend *backend, int64_t job, struct reason *reason)
{
    const struct local *local = (struct local *)backend;
    const struct attempt *attempt = map_find_id(&local->attempts, job);
    const char *failure =
        reason->code == REASON_HOOK ? local->hooks.last_failure(local->hooks.context, job) : NULL;
    if (attempt && attempt->cleaning && !reason->code) {
        reason_set(reason, REASON_STOPPING, "waits for the administrator's after_job hook to end");
    } else if (attempt && attempt->peek && !reason->code &&
               !read_note(attempt, HOOK_BEFORE_JOB).ended) {
        reason_set(reason, REASON_STARTING,
                   "starts once the administrator's before_job hook has ended");
    } else if (failure) {
        struct reason general = *reason;
        reason_set(reason, REASON_HOOK, "%s. It %s", general.text, failure);
    }
}
