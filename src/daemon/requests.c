#include "daemon/requests.h"
#include "daemon/dashboard.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

struct person request_person(const struct request *request)
{
    return (struct person){ account_of(request->daemon, request->caller.uid)->name,
                            connection_identity(request->connection) };
}

int request_check_owner(const struct request *request, int64_t id, struct error *err)
{
    if (request->caller.admin || store_job_owner(request->daemon->store, id) == request->caller.uid)
        return 0;
    AUTO(job_record_free) struct job_record job;
    store_load_job(request->daemon->store, id, JOB_FULL, &job);
    return error_set(err, EPERM,
                     "job %" PRId64 " is not yours; ask its owner, %s, or an administrator", id,
                     job.submitter.user ?: "who is unknown");
}

int request_check_admin(const struct request *request, const char *what, struct error *err)
{
    const char *group = request->daemon->config->admin_group;
    if (request->caller.admin)
        return 0;
    return error_set(err, EPERM, "only an administrator may %s; ask root%s%s", what,
                     group ? " or a member of the group " : "", group ?: "");
}

int request_check_unattached(const struct request *request, const char *what, struct error *err)
{
    return connection_attachment(request->connection)
               ? error_set(err, EINVAL, "a connection with an attached job cannot %s", what)
               : 0;
}

int request_find_process(const struct request *request, struct process_id *ret, struct error *err)
{
    uid_t uid = (uid_t)request->caller.uid;
    struct process process;
    /* The pid is from when it connected, and may since have gone to another. */
    if (!process_read(connection_pid(request->connection), &process) ||
        (uid != geteuid() && !process_belongs_to(process.id, uid)))
        return error_set(err, EIO,
                         "the daemon cannot see this process as yours; it may be in another "
                         "container, or set-uid; use `tessel submit`");
    *ret = process.id;
    return 0;
}

json_t *request_describe_daemon(const struct daemon *daemon)
{
    return json_pack("{si ss so so so so*}", "pid", getpid(), "version", TESSEL_VERSION,
                     "started_at", json_from_time(daemon->started_at), "state_dir",
                     json_from_text(daemon->paths->state), "config",
                     json_from_text(daemon->paths->config), "warning",
                     daemon->outage.active ? json_from_text(daemon->outage.cause.text) : NULL);
}

static int ping(const struct request *request, json_t **ret, struct error *err)
{
    (void)err;
    const struct daemon *daemon = request->daemon;
    *ret = request_describe_daemon(daemon);
    if (dashboard_address(daemon->dashboard))
        json_object_set_new(*ret, "dashboard",
                            json_from_text(dashboard_address(daemon->dashboard)));
    if (daemon->outage.active)
        return 0;
    if (daemon->enforcer.logout_remedy)
        json_object_set_new(*ret, "warning",
                            json_sprintf(LOGOUT_NOTE, daemon->enforcer.logout_remedy));
    else if (dashboard_problem(daemon->dashboard))
        json_object_set_new(*ret, "warning", json_from_text(dashboard_problem(daemon->dashboard)));
    return 0;
}

static int subscribe(const struct request *request, json_t **ret, struct error *err)
{
    int64_t first = 1, last = JOB_ID_MAX;
    if (json_read_int(request->params, "first", 1, JOB_ID_MAX, &first, err) < 0 ||
        json_read_int(request->params, "last", 1, JOB_ID_MAX, &last, err) < 0)
        return error_result(err);
    connection_subscribe(request->connection, first, last);
    *ret = json_pack("{sI}", "seq", (json_int_t)request->daemon->seq);
    return 0;
}

static int reload(const struct request *request, json_t **ret, struct error *err)
{
    if (daemon_configure(request->daemon, err) < 0)
        return error_result(err);
    *ret =
        json_pack("{so so}", "config", json_from_text(request->daemon->paths->config), "warnings",
                  json_from_strv(&sched_machine(request->daemon->sched)->quotas.warnings));
    const char *problem = dashboard_problem(request->daemon->dashboard);
    if (problem)
        json_array_append_new(json_object_get(*ret, "warnings"), json_from_text(problem));
    return 0;
}

static int stop(const struct request *request, json_t **ret, struct error *err)
{
    (void)err;
    request->daemon->stopping = true;
    *ret = json_pack("{si sI}", "pid", getpid(), "running",
                     (json_int_t)sched_count(request->daemon->sched, JOB_RUNNING) +
                         (json_int_t)sched_count(request->daemon->sched, JOB_PAUSED));
    return 0;
}

static const struct operation {
    const char *name;
    request_fn *run;
    const char *params[7];
    bool checks_own_params;
    bool for_onlookers;
    bool in_outage;        /* it works while the disk takes no writes */
    const char *privilege; /* what it does, if only administrators may */
} operations[] = {
    { "submit", request_submit, .checks_own_params = true },
    { "list", request_list, .params = { "select", "after", "limit", "brief", "rows", "series" },
      .in_outage = true },
    { "overview", request_overview, .params = { "limit", "rows" }, .in_outage = true },
    { "status", request_status, .params = { "limit", "rows" }, .in_outage = true },
    { "scene", request_scene, { "limit" }, .for_onlookers = true, .in_outage = true },
    { "job", request_job, { "id" }, .for_onlookers = true, .in_outage = true },
    { "timeline", request_timeline, { "since" }, .for_onlookers = true },
    { "metrics", request_metrics, { NULL }, .for_onlookers = true, .in_outage = true },
    { "cancel", request_cancel, .params = { "select", "force" }, .in_outage = true },
    { "hold", request_hold, .params = { "select" } },
    { "release", request_release, .params = { "select" } },
    { "retry", request_retry, .params = { "select", "needs", "no_gpus", "priority", "env" } },
    { "signal", request_signal, .params = { "select", "signal" }, .in_outage = true },
    { "edit", request_edit, .params = { "select", "needs", "no_gpus", "priority", "next" } },
    { "await", request_await, .params = { "select" }, .in_outage = true },
    { "enter", request_enter, .params = { "select" }, .in_outage = true },
    { "drain", request_drain, { "partition", "gpu", "only_count" }, .privilege = "drain" },
    { "resume", request_resume, { "partition", "gpu" }, .privilege = "end a drain" },
    { "offer", request_offer, .params = { "needs", "name", "tags", "gitlab_id" } },
    { "ask_offer", request_ask_offer, .params = { "offer" } },
    { "serve", request_serve, .params = { "runner", "job", "status" } },
    { "gitlab", request_gitlab, .params = { NULL } },
    { "withdraw", request_withdraw, .params = { "offer" } },
    { "quota", request_quota, .params = { NULL }, .in_outage = true },
    { "report", request_report, .params = { "by", "since", "limit", "user", "project" } },
    { "history", request_history, .params = { "since" } },
    { "subscribe", subscribe, .params = { "first", "last" }, .in_outage = true },
    { "ping", ping, .params = { NULL }, .in_outage = true },
    { "doctor", request_doctor, .params = { NULL } },
    { "reload", reload, .privilege = "reload the configuration" },
    { "stop", stop, .privilege = "stop the daemon", .in_outage = true },
};

int request_dispatch(void *daemon, struct connection *connection, const char *op,
                     const json_t *params, json_t **ret, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(operations); i++) {
        const struct operation *operation = &operations[i];
        if (strcmp(operation->name, op) != 0)
            continue;
        struct request request = { daemon, connection, params, caller_of(daemon, connection) };
        if (!operation->for_onlookers && dashboard_owns(request.daemon->dashboard, connection))
            return error_set(err, EPERM, "the dashboard may only look");
        if (request.daemon->outage.active && !operation->in_outage)
            return outage_refuse(&request.daemon->outage, err);
        if ((operation->privilege &&
             request_check_admin(&request, operation->privilege, err) < 0) ||
            (!operation->checks_own_params && json_check_keys(params, operation->params, err) < 0))
            return error_result(err);
        return operation->run(&request, ret, err);
    }
    return error_set(err, EINVAL,
                     "this daemon (tessel " TESSEL_VERSION ") has no operation '%.60s'; if it is "
                     "older than its client, restart it with `tessel daemon stop`",
                     op);
}
