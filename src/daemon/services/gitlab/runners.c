#include "daemon/services/gitlab/runners.h"

#include <event2/event.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/log.h"
#include "base/os/file.h"
#include "daemon/services/programs.h"
#include "daemon/services/timer.h"
#include "host/exec/ci.h"

enum { RESTART_MS = 1000 };

struct runners {
    struct daemon *daemon;
    json_t *list;
    pid_t pid;
    int lifeline;
    struct event *gone;
    struct timer *timer;
};

static void let_go(struct runners *runners)
{
    if (runners->gone)
        event_free(TAKE(runners->gone));
    drop_fd(&runners->lifeline);
    runners->pid = 0;
}

static void on_gone(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    struct runners *runners = argument;
    log_line("tessel-gitlab has died, and is started again");
    let_go(runners);
    timer_set(runners->timer, RESTART_MS);
}

static int open_folder(struct runners *runners, struct error *err)
{
    if (make_folders(RUNNER_FOLDER, 0700, err) < 0)
        return error_result(err);
    AUTO_CLOSE int folder = open(RUNNER_FOLDER, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    int result = folder < 0 || (geteuid() == 0 && fchown(folder, NOBODY, NOBODY) < 0)
                     ? -errno
                     : server_open_side_door(daemon_server(runners->daemon), folder);
    return result < 0
               ? error_set(err, EIO, "cannot prepare " RUNNER_FOLDER ": %s", strerror(-result))
               : 0;
}

static int launch(struct runners *runners, struct error *err)
{
    const struct config *config = daemon_config(runners->daemon);
    if (open_folder(runners, err) < 0)
        return error_result(err);
    json_t *settings = json_pack("{sO so sI sI}", "runners", runners->list, "state",
                                 json_from_text(daemon_paths(runners->daemon)->state),
                                 "patience_ms", (json_int_t)config->timing.patience_ms,
                                 "max_time_ms", (json_int_t)config->limits.max_time_ms);
    struct spawn order = { .n_fds = RUNNER_LIFELINE_FD + 1, .cwd = RUNNER_FOLDER };
    runners->lifeline = program_serve("tessel-gitlab", settings, order, &runners->pid, err);
    if (runners->lifeline < 0)
        return error_result(err);
    runners->gone =
        event_new(daemon_loop(runners->daemon), runners->lifeline, EV_READ, on_gone, runners);
    event_add(runners->gone, NULL);
    return 0;
}

/* Jobs that an earlier runner has accepted need one too, and an empty folder can be removed. */
static bool is_needed(const struct runners *runners)
{
    return json_array_size(runners->list) ||
           (rmdir(RUNNER_FOLDER "/" CI_JOBS_FOLDER) < 0 && errno == ENOTEMPTY);
}

static void on_timer(void *argument)
{
    struct runners *runners = argument;
    struct error err;
    if (!is_needed(runners) || launch(runners, &err) == 0)
        return;
    log_line("cannot start tessel-gitlab: %s", err.text);
    JSON_FOREACH(runner, runners->list)
        json_object_set_new(runner, "status",
                            json_pack("{so}", "problem", json_from_text(err.text)));
}

static void *create(struct daemon *daemon)
{
    struct runners *runners = xmalloc(sizeof *runners);
    *runners = (struct runners){ daemon, .lifeline = -1,
                                 .timer = timer_new(daemon_loop(daemon), on_timer, runners) };
    return runners;
}

static void destroy(void *context)
{
    struct runners *runners = context;
    let_go(runners);
    timer_free(runners->timer);
    json_decref(runners->list);
    free(runners);
}

json_t *runners_find(const struct runners *runners, const char *name)
{
    JSON_FOREACH(runner, runners->list)
        if (name && json_member_is(runner, "name", name))
            return runner;
    return NULL;
}

const json_t *runners_list(const struct runners *runners)
{
    return runners->list;
}

pid_t runners_pid(const struct runners *runners)
{
    return MAX(runners->pid, 0);
}

static json_t *resolve(const struct daemon *daemon)
{
    json_t *list = config_gitlab_runners(daemon_config(daemon));
    for (size_t i = 0; i < json_array_size(list); i++)
        runner_set_up(daemon, list, json_array_get(list, i));
    return list;
}

static void configure(void *context, const json_t *resolved)
{
    struct runners *runners = context;
    let_go(runners);
    json_decref(runners->list);
    runners->list = json_deep_copy(resolved) ?: json_array();
    if (!daemon_outage(runners->daemon))
        timer_set(runners->timer, 0);
}

const struct service runners_service = {
    .name = "runners",
    .operations = OPERATIONS({ "serve", request_serve, .params = { "runner", "job", "status" } },
                             { "gitlab", request_gitlab, .params = { NULL } }),
    .create = create,
    .destroy = destroy,
    .resolve = resolve,
    .configure = configure,
};
