/* The daemon's life: start, loop, stop. When what it knows is no longer what is stored, it forgets
 * all and rebuilds its state from the database, just as after a crash. */
#include <event2/event.h>
#include <unistd.h>

#include "api/wire.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/os/lines.h"
#include "base/os/trust.h"
#include "daemon/core/accounts.h"
#include "daemon/core/attached.h"
#include "daemon/core/logs.h"
#include "daemon/core/slices.h"
#include "daemon/core/state.h"
#include "daemon/process/children.h"
#include "daemon/process/lifeline.h"
#include "host/cgroup/systemd.h"

enum { RETRY_PAUSE_MS = 1000 };

/* What only this file keeps from one rebuild to the next. */
struct life {
    struct daemon_process process;
    int folder;            /* the socket's */
    int ready;             /* -1 once its client has been told */
    int64_t unstored_step; /* of the clock, by which stored times are yet to be shifted */
    bool has_served;
    int64_t failed_at; /* when the disk last did, on the steady clock */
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

static void on_closed(void *daemon, struct connection *connection)
{
    daemon_forget_client(daemon, connection);
}

static void on_wake(evutil_socket_t unused, short what, void *daemon)
{
    (void)unused, (void)what;
    ((struct daemon *)daemon)->unsettled = true;
}

static void on_commit_due(evutil_socket_t unused, short what, void *daemon)
{
    (void)unused, (void)what;
    daemon_commit_soon(daemon);
}

/* Also puts right what the last state left wrong in it. */
static int open_store(struct daemon *daemon, struct life *life, struct error *err)
{
    struct daemon_process *process = &life->process;
    AUTO_FREE char *path = xasprintf("%s/" DATABASE_FILE, process->paths->state);
    if ((process->outage.active ? store_open_in_memory : store_open)(DATABASE_FILE, path,
                                                                     &daemon->store, err) < 0)
        return error_result(err);
    int64_t step = clock_watch_step(&process->clock);
    process->clock.booted_at += step;
    life->unstored_step += step;
    store_shift_times(daemon->store, life->unstored_step, clock_wall_ms());
    store_drop_staged(daemon->store);
    if (process->refused_range.first)
        store_drop_jobs(daemon->store, process->refused_range);
    if (process->refused_from)
        store_drop_jobs(daemon->store, (struct id_range){ process->refused_from, JOB_ID_MAX });
    if (store_commit(daemon->store, err) < 0)
        return error_result(err);
    if (!process->outage.active)
        life->unstored_step = process->refused_from = process->refused_range.first = 0;
    /* A database that is new, or from a backup, must not give away the names of logs. */
    store_skip_ids(daemon->store, logs_last_job());
    return 0;
}

static int open_socket(struct life *life, struct error *err)
{
    struct daemon_process *process = &life->process;
    return process->server ? 0 : server_new(process->loop, life->folder, &process->server, err);
}

static size_t count_services(const struct daemon *daemon)
{
    size_t count = 0;
    while (daemon->process->services[count])
        count++;
    return count;
}

static void create_services(struct daemon *daemon)
{
    const struct service *const *services = daemon->process->services;
    for (size_t i = 0; services[i]; i++)
        daemon->contexts[i] = services[i]->create ? services[i]->create(daemon) : NULL;
    server_set_handlers(
        daemon->process->server,
        (struct server_handlers){ daemon, accounts_admit, daemon_dispatch, on_closed });
    settings_configure_services(daemon);
}

static int recover(struct daemon *daemon, struct error *err)
{
    if (daemon_recover(daemon, err) < 0)
        return error_result(err);
    /* The end of that job would kill the daemon, and every shim that it had started. */
    int64_t job = daemon->local->ops->enclosing_job(daemon->local, getpid());
    if (job)
        return wire_inside_job(job, err);
    outage_repeat_cancels(daemon);
    if (!daemon_outage(daemon))
        continuity_check(&daemon->continuity, daemon);
    CALL_SERVICES(daemon, start);
    daemon_commit_soon(daemon);
    if (daemon_settle(daemon, err) < 0)
        return error_result(err);
    if (!daemon_outage(daemon)) { /* only now is what these files say committed */
        daemon->local->ops->tidy(daemon->local);
        outage_forget_cancels();
    }
    return 0;
}

static int build(struct daemon *daemon, struct life *life, struct error *err)
{
    struct daemon_process *process = &life->process;
    *daemon = (struct daemon){ process,
                               clock_wall_ms(),
                               .children = children_new(process->loop),
                               .recovering = true,
                               .wake = evtimer_new(process->loop, on_wake, daemon),
                               .commit_timer = evtimer_new(process->loop, on_commit_due, daemon) };
    daemon->contexts = xcalloc(count_services(daemon), sizeof *daemon->contexts);
    stall_init(&daemon->stall, process->loop, &daemon->unsettled);
    /* Those who cannot start the system service queue at its socket, however long discovery takes.
     */
    if ((paths_are_system(process->paths) && open_socket(life, err) < 0) ||
        settings_begin(daemon, err) < 0 || open_store(daemon, life, err) < 0 ||
        local_backend_new(process->loop, process->paths->state, &process->enforcer,
                          daemon_backend_events(daemon), &daemon->local, err) < 0 ||
        open_socket(life, err) < 0)
        return error_result(err);
    create_services(daemon);
    if (recover(daemon, err) < 0)
        return error_result(err);
    daemon->recovering = false;
    daemon->unsettled = true;
    return daemon_settle(daemon, err);
}

/* Undoes as much of build() as was done. */
static void tear_down(struct daemon *daemon)
{
    for (size_t i = count_services(daemon); i-- > 0; daemon->contexts[i] = NULL)
        if (daemon->contexts[i])
            daemon->process->services[i]->destroy(daemon->contexts[i]);
    free(daemon->contexts);
    meters_free(&daemon->meters);
    roster_free(&daemon->roster);
    children_free(daemon->children);
    event_free(daemon->wake);
    event_free(daemon->commit_timer);
    continuity_free(&daemon->continuity);
    drains_free(&daemon->drains);
    stall_free(&daemon->stall);
    if (daemon->local)
        daemon->local->ops->free(daemon->local);
    store_close(daemon->store);
    sched_free(daemon->sched);
    free(daemon->effects);
}

/* Returns 0 to stop, or to rebuild: if the clock has stepped, or an outage is over. The last turn
 * is then dropped, and its clients ask again; but a request that is half done is finished first. */
static int loop(struct daemon *daemon, struct error *err)
{
    struct daemon_process *process = daemon->process;
    if (!process->outage.active)
        log_line("tessel " TESSEL_VERSION " serves %s", process->paths->state);
    while (!process->stopping) {
        bool half_done = slices_remain(daemon);
        event_base_loop(process->loop, EVLOOP_ONCE);
        bool stepped = !process->stopping && daemon_notice_clock_step(daemon);
        if (stepped)
            log_line("the clock has been set; starting again");
        if ((stepped && !half_done) || (!process->stopping && process->outage.over))
            return 0;
        if (process->stopping || stepped)
            slices_finish(daemon);
        if (daemon_settle(daemon, err) < 0) {
            server_retract(process->server, err);
            return error_result(err);
        }
        if (stepped)
            return 0;
    }
    attached_let_go(daemon); /* whatever the flush finds */
    server_take_leave(process->server);
    log_line("stopped");
    return 0;
}

static void say_ready(struct life *life)
{
    systemd_say_ready();
    if (life->ready >= 0)
        lines_write(life->ready, json_object());
    drop_fd(&life->ready);
}

/* Once it has served, it gives up only for a database that it must leave alone. */
static bool may_pass(const struct life *life, int failure)
{
    return failure == -ENOSPC || (life->has_served && failure != -EILSEQ && failure != -EPROTO);
}

/* Returns 0 if the daemon may go on. */
static int handle_failure(struct life *life, bool was_built, struct error *err)
{
    struct daemon_process *process = &life->process;
    if (process->outage.active) { /* so the database cannot even be read */
        if (open_socket(life, err) < 0)
            return error_result(err);
        say_ready(life);
        outage_sit_out(process);
        return 0;
    }
    if (!may_pass(life, error_result(err)))
        return error_result(err);
    log_line("%s", err->text);
    bool recurs = clock_steady_ms() - life->failed_at < RETRY_PAUSE_MS;
    life->failed_at = clock_steady_ms();
    /* Without the turn that failed, there may be room for the rest. */
    if (!was_built || recurs || !outage_disk_takes_writes())
        outage_begin(&process->outage, process->loop, err);
    return 0;
}

/* Builds the state, and serves with it for as long as it holds. Returns 0 if the daemon may go on.
 */
static int serve_once(struct life *life, struct error *err)
{
    struct daemon_process *process = &life->process;
    struct daemon daemon;
    if (process->outage.over)
        outage_end(&process->outage);
    if (process->server)
        server_reset(process->server);
    int result = build(&daemon, life, err);
    bool was_built = result == 0;
    if (was_built) {
        life->has_served = true;
        say_ready(life);
        result = loop(&daemon, err);
    }
    if (was_built && result < 0 && !process->outage.active)
        process->refused_from = store_committed_id(daemon.store);
    tear_down(&daemon);
    return result == 0 || process->stopping ? result : handle_failure(life, was_built, err);
}

int daemon_serve(const struct paths *paths, const struct service *const *services, int ready,
                 struct error *err)
{
    const char *socket_folder = paths_socket_folder(paths);
    AUTO_CLOSE int folder =
        enter_state_folder(paths, ready < 0, err) ?: open_own_folder(socket_folder, ready < 0, err);
    struct life life = { { paths, services, .loop = event_base_new(), .lasting = json_object() },
                         folder,
                         .ready = ready };
    struct daemon_process *process = &life.process;
    struct lifeline *lifeline = NULL;
    clock_watch_init(&process->clock, process->loop);
    int result = MIN(folder, 0);
    if (result == 0)
        result =
            lifeline_new(process->loop, folder, socket_folder, &process->stopping, &lifeline, err);
    if (result == 0 && ready >= 0)
        result = log_to_file(paths->state, err);
    while (result == 0 && !process->stopping)
        result = serve_once(&life, err);

    outage_end(&process->outage);
    enforcer_free(&process->enforcer);
    config_free(process->config);
    json_decref(process->resolved);
    json_decref(process->lasting);
    hardware_free(&process->hardware);
    /* Connections close after the lock is free, so whoever sees that can start the next daemon. */
    lifeline_free(lifeline);
    server_free(process->server);
    clock_watch_free(&process->clock);
    event_base_free(process->loop);
    if (life.ready >= 0)
        lines_write(life.ready, wire_error_to_json(err));
    return result;
}
