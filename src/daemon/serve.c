/* The daemon's life: start, loop, stop. When what it knows is no longer what is stored, it forgets
 * all and starts again, just as after a crash. */
#include <event2/event.h>
#include <malloc.h>
#include <stddef.h>
#include <string.h>
#include <unistd.h>

#include "api/wire.h"
#include "base/clock.h"
#include "base/lines.h"
#include "base/log.h"
#include "base/trust.h"
#include "cgroup/systemd.h"
#include "daemon/attached.h"
#include "daemon/children.h"
#include "daemon/clock_watch.h"
#include "daemon/dashboard.h"
#include "daemon/erasure.h"
#include "daemon/gpus.h"
#include "daemon/inquiries.h"
#include "daemon/lifeline.h"
#include "daemon/logs.h"
#include "daemon/memory_watch.h"
#include "daemon/notices.h"
#include "daemon/offers.h"
#include "daemon/outage.h"
#include "daemon/owners.h"
#include "daemon/policy.h"
#include "daemon/remotes.h"
#include "daemon/requests.h"
#include "daemon/retention.h"
#include "daemon/runners.h"
#include "daemon/waits.h"
#include "probe/probe.h"

enum { MANY_JOBS = 10000, RETRY_PAUSE_MS = 1000 };

/* What lasts from one start to the next. */
struct tenure {
    int folder; /* the socket's */
    int ready;  /* -1 once its client has been told */
    struct lifeline *lifeline;
    struct clock_watch clock;
    int64_t unstored_step; /* of the clock, by which stored times are yet to be shifted */
    bool has_served;
    int64_t refused_from; /* the first id of a turn that failed, until it is surely gone; else 0 */
    int64_t failed_at;    /* when the disk last did, on the steady clock */
};

static int open_own_folder(const char *path, bool create, struct error *err)
{
    AUTO_CLOSE int folder = wire_open_folder(path, create, err);
    struct stat info;
    if (folder < 0)
        return folder;
    if (fstat(folder, &info) < 0 || info.st_uid != geteuid())
        return error_set(err, EPERM, "%s is root's; set TESSEL_HOME to a folder of yours", path);
    return trust_check(path, &info, err) ?: take_fd(&folder);
}

/* The state folder is the working directory from here on, of the daemon and of its shims. */
static int enter_state_folder(const struct paths *paths, bool create, struct error *err)
{
    if (paths_are_system(paths) && geteuid() != 0)
        return error_set(
            err, EPERM,
            "only root can run the system service; for a daemon of your own, set TESSEL_HOME");
    AUTO_CLOSE int folder = open_own_folder(paths->state, create || paths_are_system(paths), err);
    if (folder >= 0 && fchdir(folder) < 0)
        return error_set(err, EIO, "cannot enter %s: %m", paths->state);
    return MIN(folder, 0);
}

static int log_to_file(const char *state_dir, struct error *err)
{
    AUTO_CLOSE int log = log_open(state_dir, err);
    if (log >= 0)
        dup2(log, STDERR_FILENO);
    return MIN(log, 0);
}

static int open_store(struct daemon *daemon, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" DATABASE_FILE, daemon->paths->state);
    return (daemon->outage.active ? store_open_in_memory : store_open)(DATABASE_FILE, path,
                                                                       &daemon->store, err);
}

/* The end of that job would kill the daemon, and every shim that it had started. */
static int refuse_inside_job(struct daemon *daemon, struct error *err)
{
    int64_t job = daemon->backend->ops->enclosing_job(daemon->backend, getpid());
    return job ? wire_inside_job(job, err) : 0;
}

static void on_closed(void *daemon, struct connection *connection)
{
    attached_closed(daemon, connection);
    offers_drop_all(daemon, connection);
    inquiries_drop(daemon, connection);
    waits_drop(((struct daemon *)daemon)->waits, connection);
    dashboard_note_closed(((struct daemon *)daemon)->dashboard, connection);
}

static void on_wake(evutil_socket_t unused, short what, void *daemon)
{
    (void)unused, (void)what;
    ((struct daemon *)daemon)->unsettled = true;
    policy_stir(((struct daemon *)daemon)->policy);
}

static void on_commit_due(evutil_socket_t unused, short what, void *daemon)
{
    (void)unused, (void)what;
    ((struct daemon *)daemon)->commit_is_due = true;
}

static int recover(struct daemon *daemon, struct tenure *tenure, struct error *err)
{
    int64_t step = clock_watch_step(&tenure->clock);
    tenure->clock.booted_at += step;
    tenure->unstored_step += step;
    store_shift_times(daemon->store, tenure->unstored_step);
    if (tenure->refused_from)
        store_drop_jobs_from(daemon->store, tenure->refused_from);
    if (store_commit(daemon->store, err) < 0)
        return error_result(err);
    if (!daemon->outage.active)
        tenure->unstored_step = tenure->refused_from = 0;
    /* A database that is new, or from a backup, must not give away the names of logs. */
    store_skip_ids(daemon->store, logs_last_job());
    if (daemon_recover(daemon, err) < 0)
        return error_result(err);
    outage_repeat_cancels(daemon);
    notices_load(daemon->notices);
    if (!daemon->outage.active)
        continuity_check(daemon);
    return 0;
}

static int listen_as_daemon(struct daemon *daemon, int folder, struct error *err)
{
    struct server_handlers handlers = { daemon, accounts_admit, request_dispatch, on_closed };
    if (!daemon->server)
        return server_new(daemon->loop, folder, handlers, &daemon->server, err);
    server_set_handlers(daemon->server, handlers);
    return 0;
}

static int configure(struct daemon *daemon, struct error *err)
{
    if (daemon->config)
        return daemon_configure_as_before(daemon, err);
    return probe_hardware(PROBE_TIMEOUT_MS, &daemon->hardware, err) < 0
               ? error_result(err)
               : daemon_configure(daemon, err);
}

static int start(struct daemon *daemon, struct tenure *tenure, struct error *err)
{
    daemon->started_at = clock_wall_ms();
    daemon->wake = evtimer_new(daemon->loop, on_wake, daemon);
    daemon->commit_timer = evtimer_new(daemon->loop, on_commit_due, daemon);
    daemon->recovering = true;
    daemon->commit_is_due = true; /* recovery is, before its files are tidied */
    daemon->children = children_new(daemon->loop);
    daemon->policy = policy_new(daemon);
    daemon->gpus = gpus_new(daemon);
    daemon->sweeper = retention_new(daemon);
    daemon->erasure = erasure_new(daemon);
    daemon->notices = notices_new(daemon);
    daemon->owners = owners_new(daemon);
    daemon->memory_watch = memory_watch_new(daemon);
    daemon->waits = waits_new(daemon);
    daemon->runners = runners_new(daemon);
    daemon->remotes = remotes_new(daemon);
    daemon->dashboard = dashboard_new(daemon);
    attached_init(daemon);
    stall_init(&daemon->stall, daemon->loop, &daemon->unsettled);
    /* Those who cannot start the system service queue at its socket, however long discovery takes.
     */
    if (paths_are_system(daemon->paths) && listen_as_daemon(daemon, tenure->folder, err) < 0)
        return error_result(err);
    if (configure(daemon, err) < 0 || open_store(daemon, err) < 0 ||
        local_backend_new(daemon->loop, daemon->paths->state, &daemon->enforcer,
                          daemon_backend_events(daemon), &daemon->backend, err) < 0 ||
        listen_as_daemon(daemon, tenure->folder, err) < 0 || recover(daemon, tenure, err) < 0 ||
        refuse_inside_job(daemon, err) < 0)
        return error_result(err);
    gpus_begin(daemon->gpus);
    if (daemon_settle(daemon, err) < 0)
        return error_result(err);
    if (!daemon->outage.active) {
        daemon->backend->ops->tidy(daemon->backend);
        outage_forget_cancels();
    }
    daemon->recovering = false;
    daemon->unsettled = true;
    if (daemon_settle(daemon, err) < 0)
        return error_result(err);
    dashboard_restart(daemon->dashboard);
    return 0;
}

/* Returns 0 to stop, or to start again: if the clock has stepped, or an outage is over. */
static int loop(struct daemon *daemon, const struct clock_watch *clock, struct error *err)
{
    if (!daemon->outage.active)
        log_line("tessel " TESSEL_VERSION " serves %s", daemon->paths->state);
    while (!daemon->stopping) {
        int64_t seq = daemon->seq;
        event_base_loop(daemon->loop, EVLOOP_ONCE);
        if (!daemon->stopping && clock_watch_step(clock)) {
            log_line("the clock has been set; starting again");
            return 0; /* this turn is dropped, and its clients ask again */
        }
        if (!daemon->stopping && daemon->outage.over)
            return 0;                      /* likewise */
        if (daemon->seq - seq > MANY_JOBS) /* the request for them was large, and is freed */
            malloc_trim(0);
        if (daemon_settle(daemon, err) < 0) {
            server_retract(daemon->server, err);
            return error_result(err);
        }
    }
    attached_free(daemon); /* their clients stay for the next daemon, whatever the flush finds */
    server_take_leave(daemon->server);
    log_line("stopped");
    return 0;
}

/* Undoes start(), but for what lasts. */
static void tear_down(struct daemon *daemon)
{
    attached_free(daemon);
    offers_drop_all(daemon, NULL);
    inquiries_drop(daemon, NULL);
    dashboard_free(daemon->dashboard);
    meters_free(&daemon->meters);
    retention_free(daemon->sweeper);
    runners_free(daemon->runners);
    roster_free(&daemon->roster);
    gpus_free(daemon->gpus);
    policy_free(daemon->policy);
    children_free(daemon->children);
    remotes_free(daemon->remotes);
    if (daemon->wake)
        event_free(daemon->wake);
    if (daemon->commit_timer)
        event_free(daemon->commit_timer);
    notices_free(daemon->notices);
    erasure_free(daemon->erasure);
    owners_free(daemon->owners);
    memory_watch_free(daemon->memory_watch);
    waits_free(daemon->waits);
    continuity_free(&daemon->continuity);
    accounts_free(daemon);
    drains_free(&daemon->drains);
    stall_free(&daemon->stall);
    if (daemon->backend)
        daemon->backend->ops->free(daemon->backend);
    store_close(daemon->store);
    sched_free(daemon->sched);
    free(daemon->effects);
    memset(&daemon->sched, 0, sizeof *daemon - offsetof(struct daemon, sched));
}

static void say_ready(struct tenure *tenure)
{
    systemd_say_ready();
    if (tenure->ready >= 0)
        lines_write(tenure->ready, json_object());
    drop_fd(&tenure->ready);
}

/* Once it has served, it gives up only for a database that it must leave alone. */
static bool may_pass(const struct tenure *tenure, int failure)
{
    return failure == -ENOSPC || (tenure->has_served && failure != -EILSEQ && failure != -EPROTO);
}

/* For when even the start of an outage has failed. */
static int sit_out(struct daemon *daemon, struct tenure *tenure, struct error *err)
{
    if (listen_as_daemon(daemon, tenure->folder, err) < 0)
        return error_result(err);
    say_ready(tenure);
    server_reset(daemon->server);
    outage_sit_out(daemon);
    return 0;
}

/* One start, and what follows it. Returns 0 if the daemon may go on. */
static int serve_once(struct daemon *daemon, struct tenure *tenure, struct error *err)
{
    if (daemon->outage.over)
        outage_end(&daemon->outage);
    if (daemon->server)
        server_reset(daemon->server);
    int result = start(daemon, tenure, err);
    bool started = result == 0;
    if (started) {
        tenure->has_served = true;
        say_ready(tenure);
        result = loop(daemon, &tenure->clock, err);
    }
    if (started && result < 0 && !daemon->outage.active)
        tenure->refused_from = store_committed_id(daemon->store);
    tear_down(daemon);
    if (result == 0 || daemon->stopping)
        return result;
    if (daemon->outage.active)
        return sit_out(daemon, tenure, err);
    if (!may_pass(tenure, result))
        return result;

    log_line("%s", err->text);
    bool recurs = clock_steady_ms() - tenure->failed_at < RETRY_PAUSE_MS;
    tenure->failed_at = clock_steady_ms();
    /* Without the turn that failed, there may be room for the rest. */
    if (!started || recurs || !outage_disk_takes_writes())
        outage_begin(daemon, err);
    return 0;
}

int daemon_serve(const struct paths *paths, int ready, struct error *err)
{
    struct daemon daemon = { .paths = paths, .loop = event_base_new() };
    const char *socket_folder = paths_socket_folder(paths);
    AUTO_CLOSE int folder =
        enter_state_folder(paths, ready < 0, err) ?: open_own_folder(socket_folder, ready < 0, err);
    struct tenure tenure = { .folder = folder, .ready = ready };
    clock_watch_init(&tenure.clock, daemon.loop);
    int result = MIN(folder, 0);
    if (result == 0)
        result = lifeline_new(daemon.loop, folder, socket_folder, &daemon.stopping,
                              &tenure.lifeline, err);
    if (result == 0 && ready >= 0)
        result = log_to_file(paths->state, err);
    while (result == 0 && !daemon.stopping)
        result = serve_once(&daemon, &tenure, err);
    outage_end(&daemon.outage);
    enforcer_free(&daemon.enforcer);
    config_free(daemon.config);
    hardware_free(&daemon.hardware);
    identity_free(&daemon.policy_identity);
    /* Connections close after the lock is free, so whoever sees that can start the next daemon. */
    lifeline_free(tenure.lifeline);
    server_free(daemon.server);
    clock_watch_free(&tenure.clock);
    event_base_free(daemon.loop);
    if (tenure.ready >= 0)
        lines_write(tenure.ready, wire_error_to_json(err));
    return result;
}
