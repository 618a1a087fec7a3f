#include "daemon/services/gitlab/runners.h"

#include <event2/event.h>
#include <fcntl.h>
#include <inttypes.h>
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
    json_t *list; /* each one's settings, with its latest `status` */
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
    json_t *settings = json_pack("{sO so sI}", "runners", runners->list, "state",
                                 json_from_text(daemon_paths(runners->daemon)->state),
                                 "patience_ms", (json_int_t)config->timing.patience_ms);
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

/* The settings of the runner of that name; NULL if there is none. */
static json_t *runners_find(const struct runners *runners, const char *name)
{
    JSON_FOREACH(runner, runners->list)
        if (name && json_member_is(runner, "name", name))
            return runner;
    return NULL;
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

/* The requests of the runner, and about it. */

static void assume(const struct request *request, const char *role, const struct identity *identity,
                   const char *user)
{
    struct account *account = account_of(request->daemon, identity->uid);
    account->name = account->name ?: xstrdup(user);
    account_see(request->daemon, identity);
    connection_assume(request->connection, role, identity);
}

/* For a job that was accepted, whose runner may have left the configuration since. */
static int serve_job(const struct request *request, int64_t id, struct error *err)
{
    AUTO(job_record_free) struct job_record job;
    if (!store_load_job(daemon_store(request->daemon), id, JOB_FOR_LAUNCH, &job) ||
        !job.spec.gitlab)
        return error_set(err, ENOENT, "there is no CI job %" PRId64, id);
    if (job.submitter.identity)
        assume(request, NULL, job.submitter.identity, job.submitter.user);
    return 0;
}

static int request_serve(const struct request *request, json_t **ret, struct error *err)
{
    const char *name = json_get_string(request->params, "runner");
    json_t *runner = runners_find(daemon_service(request->daemon, &runners_service), name);
    AUTO(identity_free) struct identity identity = { 0 };
    if (!connection_is_by_side_door(request->connection))
        return error_set(err, EPERM, "only the daemon's own GitLab runner may ask that");
    if (!name && serve_job(request, json_get_int(request->params, "job"), err) < 0)
        return error_result(err);
    if (name && !identity_from_json(json_object_get(runner, "identity"), &identity))
        return error_set(err, ENOENT, "the runner %.200s is no longer configured", name);
    if (name)
        assume(request, name, &identity, json_get_string(runner, "user"));
    if (json_is_object(json_object_get(request->params, "status")))
        json_object_set(runner, "status", json_object_get(request->params, "status"));
    *ret = json_object();
    return 0;
}

static void copy_members(json_t *to, const json_t *from, const char *const *keys)
{
    for (; *keys; keys++)
        if (json_object_get(from, *keys))
            json_object_set(to, *keys, json_object_get(from, *keys));
}

static int request_gitlab(const struct request *request, json_t **ret, struct error *err)
{
    (void)err;
    const struct runners *runners = daemon_service(request->daemon, &runners_service);
    json_t *list = json_array();
    JSON_FOREACH(runner, runners->list) {
        json_t *shown = json_pack("{sn sn sn sn si si}", "problem", "note", "needs", "contacted_at",
                                  "running", 0, "waiting", 0);
        copy_members(shown, runner,
                     (const char *[]){ "name", "url", "tags", "user", "project", "problem", NULL });
        json_object_update(shown, json_object_get(runner, "status"));
        json_array_append_new(list, shown);
    }
    *ret = json_pack("{so so}", "pid", json_from_figure(runners->pid ?: -1), "runners", list);
    return 0;
}

static void write_environment(const json_t *runner, struct strv *env)
{
    AUTO_FREE char *user = json_get_text(runner, "user");
    AUTO_FREE char *runtime = xasprintf("/run/user/%u", geteuid());
    strv_add(env, "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
    strv_add(env, "LANG=C.UTF-8");
    strv_add_owned(env, xasprintf("HOME=%s", json_show(runner, "home").text));
    strv_add_owned(env, xasprintf("USER=%s", user));
    strv_add_owned(env, xasprintf("LOGNAME=%s", user));
    if (geteuid() != 0 && access(runtime, W_OK) == 0) /* for rootless podman */
        strv_add_owned(env, xasprintf("XDG_RUNTIME_DIR=%s", runtime));
}

/* The ids of all runners' users, whose containers' own ids are not to overlap. */
static json_t *list_users(const struct runners *runners)
{
    json_t *users = json_array();
    JSON_FOREACH(runner, runners->list) {
        AUTO(identity_free) struct identity identity = { 0 };
        if (!identity_from_json(json_object_get(runner, "identity"), &identity))
            continue;
        bool listed = false;
        JSON_FOREACH(user, users)
            listed |= json_integer_value(user) == identity.uid;
        if (!listed)
            json_array_append_new(users, json_integer(identity.uid));
    }
    return users;
}

int runner_complete_spec(const struct request *request, struct spec *spec, struct error *err)
{
    const json_t *runner = runners_find(daemon_service(request->daemon, &runners_service),
                                        connection_role(request->connection));
    if (!json_object_get(runner, "identity") || spec->attached || spec->output ||
        tasks_are_many(&spec->tasks))
        return error_set(err, EPERM,
                         "only a configured GitLab runner may submit a job with \"gitlab\"");
    AUTO_JSON json_t *asked = spec->gitlab;
    spec->gitlab = json_pack("{ss sI}", "runner", connection_role(request->connection), "id",
                             (json_int_t)json_get_int(asked, "id"));
    copy_members(spec->gitlab, runner,
                 (const char *[]){ "builds_dir", "cache_dir", "cache", "privileged", "volumes",
                                   "network", "cap_add", "cap_drop", "credential_helpers", NULL });
    json_object_set_new(spec->gitlab, "users",
                        list_users(daemon_service(request->daemon, &runners_service)));
    strv_free(&spec->context.env);
    write_environment(runner, &spec->context.env);
    return 0;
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
