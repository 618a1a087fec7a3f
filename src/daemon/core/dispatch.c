/* From a request to the service that has its operation. */
#include <string.h>

#include "daemon/core/request.h"
#include "daemon/core/state.h"

static const struct operation *find_operation(const struct daemon *daemon, const char *name)
{
    for (const struct service *const *service = daemon->process->services; *service; service++)
        for (const struct operation *it = (*service)->operations; it && it->name; it++)
            if (strcmp(it->name, name) == 0)
                return it;
    return NULL;
}

int daemon_dispatch(void *argument, struct connection *connection, const char *op,
                    const json_t *params, json_t **ret, struct error *err)
{
    struct daemon *daemon = argument;
    const struct operation *operation = find_operation(daemon, op);
    struct request request = { daemon, connection, params, caller_of(daemon, connection) };
    if (daemon_notice_clock_step(daemon)) /* the rebuild hangs up, and its client asks again */
        return ANSWER_DEFERRED;
    if (!operation)
        return error_set(err, EINVAL,
                         "this daemon (tessel " TESSEL_VERSION
                         ") has no operation '%.60s'; if it is "
                         "older than its client, restart it with `tessel daemon stop`",
                         op);
    if (!operation->for_onlookers && connection_is_onlooker(connection))
        return error_set(err, EPERM, "the dashboard may only look");
    if (daemon_outage(daemon) && !operation->in_outage)
        return outage_refuse(&daemon->process->outage, err);
    if ((operation->privilege && request_check_admin(&request, operation->privilege, err) < 0) ||
        (!operation->checks_own_params && json_check_keys(params, operation->params, err) < 0))
        return error_result(err);
    return operation->run(&request, ret, err);
}
