/* The local backend.
 *
 * Each attempt has two files in attempts/: the record that its shim writes, and a named pipe that
 * carries orders to the shim. The pipe is also the lock: it has a reader exactly while a shim
 * has the attempt, so no pid is ever trusted. Paths are relative to the state folder, so that
 * nobody can redirect them by renaming a folder above it. */
#include "backend/local/local.h"

#include <event2/event.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "backend/local/enforcer.h"
#include "base/log.h"
#include "base/os/lines.h"
#include "host/exec/scratch.h"

enum { SWEEPS_MAX = 3 };

static const char files_gone[] = "its files in the state folder are gone or cannot be read";

static char *attempt_path(struct attempt_id id, const char *suffix)
{
    return record_path(id.job, id.number, suffix);
}

int local_read_record(const struct attempt *attempt, struct record *ret)
{
    AUTO_FREE char *path = attempt_path(attempt->id, "");
    return record_read(path, ret);
}

static struct attempt *add_attempt(struct local *local, struct attempt_id id)
{
    struct attempt *attempt = xmalloc(sizeof *attempt);
    *attempt = (struct attempt){ .local = local, .id = id, .control = -1 };
    map_add(&local->attempts, attempt, &attempt->id.job, sizeof attempt->id.job);
    return attempt;
}

static void unwatch(struct attempt *attempt)
{
    if (attempt->watch)
        event_free(TAKE(attempt->watch));
    drop_fd(&attempt->control);
}

static void remove_attempt(struct attempt *attempt)
{
    unwatch(attempt);
    if (attempt->peek)
        event_free(attempt->peek);
    map_remove(&attempt->local->attempts, attempt);
    processes_free(&attempt->guests);
    free(attempt);
}

static void report(struct attempt *attempt, const struct outcome *outcome)
{
    struct backend_events events = attempt->local->backend.events;
    int64_t job = attempt->id.job;
    if (local_clean_up(attempt, outcome, NULL))
        return;
    remove_attempt(attempt);
    events.ended(events.context, job, outcome);
}

static void report_unstarted(struct attempt *attempt, const char *trouble)
{
    struct backend_events events = attempt->local->backend.events;
    int64_t job = attempt->id.job;
    if (local_clean_up(attempt, NULL, trouble))
        return;
    struct job_hooks hooks = attempt->local->hooks;
    struct hook_note before = local_conclude_before(attempt);
    remove_attempt(attempt);
    events.unstarted(events.context, job, trouble && *trouble && !*before.failure ? trouble : NULL);
    if (*before.failure)
        hooks.ended(hooks.context, HOOK_BEFORE_JOB, job, before.failure);
}

static void report_lost(struct attempt *attempt, const char *text)
{
    struct outcome outcome = OUTCOME_UNKNOWN;
    reason_set(&outcome.reason, REASON_LOST, "%s", text);
    log_line("job %" PRId64 ": %s", attempt->id.job, text);
    report(attempt, &outcome);
}

static void on_shim_gone(evutil_socket_t fd, short what, void *attempt);

/* Returns 0, or -errno: ENXIO if there is no shim. */
static int watch(struct attempt *attempt)
{
    AUTO_FREE char *path = attempt_path(attempt->id, PIPE_SUFFIX);
    attempt->control = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    if (attempt->control < 0)
        return -errno;
    attempt->watch =
        event_new(attempt->local->loop, attempt->control, EV_READ, on_shim_gone, attempt);
    return attempt->watch && event_add(attempt->watch, NULL) == 0 ? 0 : -ENOMEM;
}

/* The pipe is opened here and handed over, so it has a reader from before the shim has it. */
int local_open_pipe(struct attempt *attempt, struct error *err)
{
    AUTO_FREE char *pipe = attempt_path(attempt->id, PIPE_SUFFIX);
    AUTO_CLOSE int control = open(pipe, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    int result = control < 0 ? -errno : watch(attempt);
    return result < 0 ? error_set(err, EIO, "cannot open %s: %s", pipe, strerror(-result))
                      : take_fd(&control);
}

static int start_sweep(struct attempt *attempt, bool shim_just_died)
{
    struct error err;
    AUTO_FREE char *record = attempt_path(attempt->id, "");
    AUTO_CLOSE int control = local_open_pipe(attempt, &err);
    return control < 0 ? control
                       : shims_sweep(attempt->local->shims, attempt->id.job, record, control,
                                     shim_just_died, &err);
}

void local_settle_later(struct attempt *attempt)
{
    unwatch(attempt);
    attempt->watch = evtimer_new(attempt->local->loop, on_shim_gone, attempt);
    event_add(attempt->watch, &(struct timeval){ .tv_sec = 1 });
}

static bool is_shortage(int result)
{
    return result == -EMFILE || result == -ENFILE || result == -ENOMEM;
}

/* The attempt has no shim. */
static void settle(struct attempt *attempt, bool shim_just_died)
{
    unwatch(attempt);
    AUTO_RECORD struct record record;
    shims_give_back(attempt->local->shims, attempt->id.job);
    int result = local_read_record(attempt, &record);
    if (is_shortage(result))
        local_settle_later(attempt);
    else if (result == 0 && record.ended)
        report(attempt, &record.outcome);
    else if (result < 0 || attempt->lost)
        report_lost(attempt, attempt->lost ?: files_gone);
    else if (!record.marked && cgroup_remove(&record.cgroup))
        report_unstarted(attempt, record.excused || !shim_just_died ? record.excuse
                                                                    : "a shim died as it started");
    else if (attempt->sweeps++ == SWEEPS_MAX || start_sweep(attempt, shim_just_died) < 0)
        report_lost(attempt, "its shim was killed, and some of its processes may be left");
}

static void on_shim_gone(evutil_socket_t fd, short what, void *attempt)
{
    (void)fd, (void)what;
    settle(attempt, true);
}

/* The files are made before the commit, so that a missing one never reads as "did not start". If
 * that fails, start() finds out why. */
static const char *prepare(struct backend *backend, struct attempt_id id)
{
    struct local *local = (struct local *)backend;
    if (local->stray)
        local->stray = attempt_files_find_stray(&local->attempts, false);
    if (local->stray)
        return process_boot_id();
    attempt_files_make(&local->pool, id);
    shims_warm_up(local->shims); /* it starts while the daemon commits */
    return process_boot_id();
}

/* The record names the cgroup before it exists, so that no crash leaves one that nobody knows of.
 */
static int make_cgroup(struct attempt *attempt, const struct cgroup *cgroup,
                       const struct launch *launch, struct error *err)
{
    if (!cgroup_is_set(cgroup))
        return 0;
    AUTO_FREE char *path = attempt_path(attempt->id, "");
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    int result = fd < 0 ? -errno : record_write_cgroup(fd, cgroup);
    if (result < 0)
        return error_set(err, EIO, "cannot write %s: %s", path, strerror(-result));
    return enforcer_create(attempt->local->enforcer, cgroup, launch, err);
}

static int hand_to_shim(struct attempt *attempt, const struct cgroup *cgroup,
                        const struct launch *launch, int client, struct error *err)
{
    if (attempt->local->stray > 0) /* nothing says which cards it has */
        return error_set(err, EIO,
                         "job %lld still runs, and the database has no record of that; wait for "
                         "it, or kill its processes",
                         (long long)attempt->local->stray);
    AUTO_CLOSE int control = local_open_pipe(attempt, err);
    if (control < 0) {
        int result = attempt_files_complete(attempt->id);
        if (result < 0)
            return error_set(err, EIO, "cannot create files in %s/" ATTEMPTS_FOLDER ": %s",
                             attempt->local->state_dir, strerror(-result));
        unwatch(attempt);
        control = local_open_pipe(attempt, err);
    }
    if (control < 0 || make_cgroup(attempt, cgroup, launch, err) < 0)
        return error_result(err);
    return local_launch(attempt, launch, control, client, err);
}

static void start(struct backend *backend, const struct launch *launch, int client)
{
    AUTO_CLOSE int connection = client;
    struct attempt *attempt =
        add_attempt((struct local *)backend, (struct attempt_id){ launch->id, launch->attempt });
    struct error err = { 0 };
    AUTO_CGROUP struct cgroup cgroup = enforcer_name(attempt->local->enforcer, launch);
    if (hand_to_shim(attempt, &cgroup, launch, connection, &err) == 0)
        return;
    cgroup_remove(&cgroup);
    report_unstarted(attempt, err.text);
}

static int recover(struct backend *backend, struct attempt_id id, const char *boot_id,
                   struct error *err)
{
    struct local *local = (struct local *)backend;
    struct attempt *attempt = add_attempt(local, id);
    bool same_boot = boot_id && strcmp(boot_id, process_boot_id()) == 0;
    AUTO_RECORD struct record record = { 0 };
    /* From another boot, it can have at most the after_job hook that an earlier daemon began. */
    bool ended = !same_boot && local_read_record(attempt, &record) == 0 && record.ended;
    int result = same_boot || ended ? watch(attempt) : -ENOENT;
    if (result < 0 && result != -ENXIO && result != -ENOENT)
        return error_set(err, EIO,
                         "cannot watch running job %" PRId64
                         ": %s; start the daemon from a shell with higher limits",
                         id.job, strerror(-result));
    if (!same_boot)
        attempt->lost = "the machine restarted while it ran; `tessel retry` runs it again";
    else if (result == -ENOENT)
        attempt->lost = files_gone;
    if (!same_boot && !ended && record.n_parts)
        shims_remove_containers(local->shims, id.job, &record);
    local_recover_hooks(attempt, result == 0);
    if (result < 0)
        settle(attempt, false);
    return 0;
}

static void forget(struct backend *backend, struct attempt_id id)
{
    attempt_files_remove(&((struct local *)backend)->pool, id);
}

void local_give_order(struct backend *backend, int64_t job, json_t *order)
{
    const struct attempt *attempt = map_find_id(&((struct local *)backend)->attempts, job);
    if (attempt && !attempt->cleaning)
        lines_write(attempt->control, order);
    else
        json_decref(order);
}

static void stop(struct backend *backend, int64_t job, bool force)
{
    local_give_order(backend, job, json_pack("{ss sb}", "op", "stop", "force", force));
}

static void fail(struct backend *backend, int64_t job, const struct reason *reason,
                 int64_t grace_ms)
{
    local_give_order(backend, job,
                     json_pack("{ss so sI}", "op", "fail", "reason", reason_to_json(reason),
                               "grace_ms", (json_int_t)grace_ms));
}

static void set_paused(struct backend *backend, int64_t job, bool paused)
{
    local_give_order(backend, job, json_pack("{ss sb}", "op", "pause", "paused", paused));
}

static void charge(struct backend *backend, int64_t job, int64_t bytes)
{
    local_give_order(backend, job,
                     json_pack("{ss sI}", "op", "charge", "bytes", (json_int_t)bytes));
}

static void say(struct backend *backend, int64_t job, const char *text)
{
    local_give_order(backend, job, json_pack("{ss so}", "op", "say", "text", json_from_text(text)));
}

static void send_signal(struct backend *backend, int64_t job, int signal, enum signal_target target)
{
    local_give_order(backend, job,
                     json_pack("{ss si ss}", "op", "signal", "signal", signal, "to",
                               signal_target_name(target)));
}

static void limit(struct backend *backend, int64_t job, int64_t limit_ms)
{
    local_give_order(backend, job, json_pack("{ss sI}", "op", "limit", "ms", (json_int_t)limit_ms));
}

static void tidy(struct backend *backend)
{
    const struct local *local = (struct local *)backend;
    attempt_files_find_stray(&local->attempts, true);
    if (access(SCRATCH_PLACES_FOLDER, F_OK) == 0)
        shims_remove_scratch(local->shims);
}

static void free_local(struct backend *backend)
{
    struct local *local = (struct local *)backend;
    MAP_FOREACH(struct attempt, attempt, &local->attempts)
        remove_attempt(attempt);
    shims_free(local->shims);
    free(local->state_dir);

    free(local);
}

static const struct backend_ops local_ops = {
    .name = "local",
    .prepare = prepare,
    .start = start,
    .recover = recover,
    .forget = forget,
    .explain = local_explain,
    .stop = stop,
    .fail = fail,
    .pause = set_paused,
    .charge = charge,
    .say = say,
    .signal = send_signal,
    .limit = limit,
    .move = local_move,
    .enter = local_enter,
    .tidy = tidy,
    .enclosing_job = local_enclosing_job,
    .free = free_local,
};

int local_backend_new(struct event_base *loop, const char *state_dir, struct enforcer *enforcer,
                      struct backend_events events, struct backend **ret, struct error *err)
{
    if (!process_boot_id())
        return error_set(err, EIO, "cannot read " BOOT_ID_FILE "; tessel needs /proc mounted");

    struct local *local = xcalloc(1, sizeof *local);
    local->backend = (struct backend){ &local_ops, events };
    local->loop = loop;
    local->stray = -1;
    local->state_dir = xstrdup(state_dir);
    local->enforcer = enforcer;

    if (attempt_files_init(err) < 0 || shims_new(loop, state_dir, &local->shims, err) < 0) {
        free_local(&local->backend);
        return error_result(err);
    }
    *ret = &local->backend;
    return 0;
}
