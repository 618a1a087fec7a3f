/* The daemon's life: start, loop, stop. */
#include <event2/event.h>
#include <malloc.h>
#include <unistd.h>

#include "api/wire.h"
#include "base/clock.h"
#include "base/lines.h"
#include "base/log.h"
#include "base/trust.h"
#include "cgroup/systemd.h"
#include "daemon/attached.h"
#include "daemon/children.h"
#include "daemon/dashboard.h"
#include "daemon/gpus.h"
#include "daemon/inquiries.h"
#include "daemon/lifeline.h"
#include "daemon/notices.h"
#include "daemon/offers.h"
#include "daemon/policy.h"
#include "daemon/remotes.h"
#include "daemon/requests.h"
#include "daemon/retention.h"
#include "daemon/runners.h"
#include "probe/probe.h"

enum { MANY_JOBS = 10000 };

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
    return store_open(DATABASE_FILE, path, &daemon->store, err);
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
    dashboard_note_closed(((struct daemon *)daemon)->dashboard, connection);
}

static void on_wake(evutil_socket_t unused, short what, void *daemon)
{
    (void)unused, (void)what;
    ((struct daemon *)daemon)->unsettled = true;
}

static void on_commit_due(evutil_socket_t unused, short what, void *daemon)
{
    (void)unused, (void)what;
    ((struct daemon *)daemon)->commit_is_due = true;
}

static int start(struct daemon *daemon, int folder, struct error *err)
{
    struct server_handlers handlers = { daemon, accounts_admit, request_dispatch, on_closed };
    daemon->wake = evtimer_new(daemon->loop, on_wake, daemon);
    daemon->commit_timer = evtimer_new(daemon->loop, on_commit_due, daemon);
    daemon->commit_is_due = true; /* recovery is, before its files are tidied */
    daemon->children = children_new(daemon->loop);
    daemon->policy = policy_new(daemon);
    daemon->gpus = gpus_new(daemon);
    daemon->sweeper = retention_new(daemon);
    daemon->runners = runners_new(daemon);
    daemon->remotes = remotes_new(daemon);
    daemon->dashboard = dashboard_new(daemon);
    attached_init(daemon);
    stall_init(&daemon->stall, daemon->loop, &daemon->unsettled);
    /* Those who cannot start the system service queue at its socket, however long discovery takes.
     */
    if (paths_are_system(daemon->paths) &&
        server_new(daemon->loop, folder, handlers, &daemon->server, err) < 0)
        return error_result(err);
    if (probe_hardware(PROBE_TIMEOUT_MS, &daemon->hardware, err) < 0 ||
        daemon_configure(daemon, err) < 0 || open_store(daemon, err) < 0 ||
        local_backend_new(daemon->loop, daemon->paths->state, &daemon->enforcer,
                          daemon_backend_events(daemon), &daemon->backend, err) < 0 ||
        (!daemon->server && server_new(daemon->loop, folder, handlers, &daemon->server, err) < 0))
        return error_result(err);
    if (daemon_recover(daemon, err) < 0 || refuse_inside_job(daemon, err) < 0)
        return error_result(err);
    gpus_begin(daemon->gpus);
    if (daemon_settle(daemon, err) < 0)
        return error_result(err);
    daemon->backend->ops->tidy(daemon->backend);
    dashboard_restart(daemon->dashboard);
    return 0;
}

static int loop(struct daemon *daemon, struct error *err)
{
    log_line("tessel " TESSEL_VERSION " serves %s", daemon->paths->state);
    systemd_say_ready();
    while (!daemon->stopping) {
        int64_t seq = daemon->seq;
        event_base_loop(daemon->loop, EVLOOP_ONCE);
        if (daemon->seq - seq > MANY_JOBS) /* the request for them was large, and is freed */
            malloc_trim(0);
        if (daemon_settle(daemon, err) < 0) {
            /* The socket stays, as after a crash, so clients start a daemon that reads afresh. */
            server_retract(daemon->server, err);
            return error_result(err);
        }
    }
    server_stop_listening(daemon->server);
    attached_free(daemon); /* their clients stay for the next daemon, whatever the flush finds */
    server_announce(daemon->server, 0, json_pack("{ss}", "event", "stopping"));
    server_flush(daemon->server);
    log_line("stopped");
    return 0;
}

static void tear_down(struct daemon *daemon, struct lifeline *lifeline)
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
    notices_free(daemon);
    accounts_free(daemon);
    drains_free(&daemon->drains);
    stall_free(&daemon->stall);
    if (daemon->backend)
        daemon->backend->ops->free(daemon->backend);
    store_close(daemon->store);
    enforcer_free(&daemon->enforcer);
    /* Connections close after the lock is free, so whoever sees that can start the next daemon. */
    lifeline_free(lifeline);
    server_free(daemon->server);
    sched_free(daemon->sched);
    config_free(daemon->config);
    hardware_free(&daemon->hardware);
    free(daemon->effects);
    identity_free(&daemon->policy_identity);
    event_base_free(daemon->loop);
}

int daemon_serve(const struct paths *paths, int ready, struct error *err)
{
    struct daemon daemon = { .paths = paths,
                             .started_at = clock_wall_ms(),
                             .loop = event_base_new() };
    struct lifeline *lifeline = NULL;
    const char *socket_folder = paths_socket_folder(paths);
    AUTO_CLOSE int folder =
        enter_state_folder(paths, ready < 0, err) ?: open_own_folder(socket_folder, ready < 0, err);
    int result = MIN(folder, 0);
    if (result == 0)
        result = lifeline_new(daemon.loop, folder, socket_folder, &daemon.stopping, &lifeline, err);
    if (result == 0 && ready >= 0)
        result = log_to_file(paths->state, err);
    if (result == 0)
        result = start(&daemon, folder, err);
    if (result == 0 && ready >= 0) {
        lines_write(ready, json_object());
        drop_fd(&ready);
    }
    if (result == 0)
        result = loop(&daemon, err);
    tear_down(&daemon, lifeline);
    if (ready >= 0)
        lines_write(ready, wire_error_to_json(err));
    return result;
}
