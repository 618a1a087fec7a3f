/* Operations on the daemon itself. */
#include <unistd.h>

#include "daemon/requests/requests.h"
#include "daemon/services/dashboard.h"

static int ping(const struct request *request, json_t **ret, struct error *err)
{
    (void)err;
    const char *remedy = daemon_enforcer(request->daemon)->logout_remedy;
    *ret = request_describe_daemon(request->daemon);
    if (remedy && !daemon_outage(request->daemon))
        json_object_set_new(*ret, "warning", json_sprintf(LOGOUT_NOTE, remedy));
    dashboard_describe(request->daemon, *ret);
    return 0;
}

static int subscribe(const struct request *request, json_t **ret, struct error *err)
{
    int64_t first = 1, last = JOB_ID_MAX;
    if (json_read_int(request->params, "first", 1, JOB_ID_MAX, &first, err) < 0 ||
        json_read_int(request->params, "last", 1, JOB_ID_MAX, &last, err) < 0)
        return error_result(err);
    connection_subscribe(request->connection, first, last);
    *ret = json_pack("{sI}", "seq", (json_int_t)daemon_seq(request->daemon));
    return 0;
}

static int stop(const struct request *request, json_t **ret, struct error *err)
{
    (void)err;
    daemon_stop(request->daemon);
    *ret = json_pack("{si sI}", "pid", getpid(), "running",
                     (json_int_t)sched_count(daemon_sched(request->daemon), JOB_RUNNING) +
                         (json_int_t)sched_count(daemon_sched(request->daemon), JOB_PAUSED));
    return 0;
}

const struct service control_service = {
    .name = "control",
    .operations =
        OPERATIONS({ "ping", ping, .params = { NULL }, .in_outage = true },
                   { "subscribe", subscribe, .params = { "first", "last" }, .in_outage = true },
                   { "stop", stop, .privilege = "stop the daemon", .in_outage = true }),
};
