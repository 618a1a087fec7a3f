#include "daemon/requests.h"

#include <string.h>
#include <unistd.h>

static int ping(const struct request *request, json_t **ret, struct error *err)
{
    (void)err;
    const struct daemon *daemon = request->daemon;
    *ret = json_pack("{si ss so so so}", "pid", getpid(), "version", TESSEL_VERSION, "started_at",
                     json_from_time(daemon->started_at), "state_dir",
                     json_from_text(daemon->paths->state), "config",
                     json_from_text(daemon->paths->config));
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
    *ret = json_pack("{so}", "config", json_from_text(request->daemon->paths->config));
    return 0;
}

static int stop(const struct request *request, json_t **ret, struct error *err)
{
    (void)err;
    request->daemon->stopping = true;
    *ret = json_pack("{si sI}", "pid", getpid(), "running",
                     (json_int_t)sched_count(request->daemon->sched, JOB_RUNNING));
    return 0;
}

static const struct operation {
    const char *name;
    request_fn *run;
    const char *params[6];
    bool checks_own_params;
} operations[] = {
    { "submit", request_submit, { NULL }, true },
    { "list", request_list, { "select", "after", "limit", "brief", "rows" }, false },
    { "overview", request_overview, { "limit", "rows" }, false },
    { "status", request_status, { "limit", "rows" }, false },
    { "cancel", request_cancel, { "select", "force" }, false },
    { "hold", request_hold, { "select" }, false },
    { "release", request_release, { "select" }, false },
    { "retry", request_retry, { "select" }, false },
    { "signal", request_signal, { "select", "signal" }, false },
    { "edit", request_edit, { "select", "needs", "no_gpus", "priority", "next" }, false },
    { "drain", request_drain, { "partition", "gpu", "only_count" }, false },
    { "resume", request_resume, { "partition", "gpu" }, false },
    { "offer", request_offer, { "needs", "name", "tags" }, false },
    { "withdraw", request_withdraw, { "offer" }, false },
    { "subscribe", subscribe, { "first", "last" }, false },
    { "ping", ping, { NULL }, false },
    { "reload", reload, { NULL }, false },
    { "stop", stop, { NULL }, false },
};

int request_dispatch(void *daemon, struct connection *connection, const char *op,
                     const json_t *params, json_t **ret, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(operations); i++) {
        const struct operation *operation = &operations[i];
        if (strcmp(operation->name, op) != 0)
            continue;
        if (!operation->checks_own_params && json_check_keys(params, operation->params, err) < 0)
            return error_result(err);
        return operation->run(&(struct request){ daemon, connection, params }, ret, err);
    }
    return error_set(err, EINVAL,
                     "this daemon (tessel " TESSEL_VERSION ") has no operation '%.60s'; if it is "
                     "older than its client, restart it with `tessel daemon stop`",
                     op);
}
