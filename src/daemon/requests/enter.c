/* `tessel exec`: the process that asks becomes part of a running job, and stays its own user. */
#include <inttypes.h>

#include "daemon/requests/requests.h"

static int request_enter(const struct request *request, json_t **ret, struct error *err)
{
    struct daemon *daemon = request->daemon;
    AUTO(selector_free) struct selector selector = { 0 };
    AUTO(ids_free) struct ids named = { 0 };
    if (request_selector(request, &selector, &named, err) < 0)
        return error_result(err);
    if (named.count != 1 || selector.n_ranges != 1 ||
        selector.ranges->first != selector.ranges->last)
        return error_set(err, EINVAL, "name one job, by its id or as `last`");

    int64_t id = named.items[0];
    struct process_id guest;
    AUTO(job_record_free) struct job_record job = { 0 };
    if (request_check_owner(request, id, err) < 0 || request_find_process(request, &guest, err) < 0)
        return error_result(err);
    if (!store_load_job(daemon_store(daemon), id, JOB_FULL, &job) || job.state != JOB_RUNNING)
        return error_set(err, EIO, "job %" PRId64 " is %s, and only a running job can be entered",
                         id, job_state_name(job.state));

    struct backend *backend = daemon_backend_for(daemon, &job.spec.needs);

    struct launch launch = daemon_describe_launch(daemon, &job);
    AUTO_STRV struct strv forced = { 0 };
    AUTO_STRV struct strv defaults = { 0 };
    if (backend->ops->enter(backend, &launch, guest, &forced, &defaults, err) < 0)
        return error_prefix(err, "cannot enter job %" PRId64, id);
    *ret = json_pack("{sI so so}", "id", (json_int_t)id, "env", json_from_strv(&forced),
                     "env_defaults", json_from_strv(&defaults));
    return 0;
}

const struct service enter_service = {
    .name = "enter",
    .operations = OPERATIONS({ "enter", request_enter, .params = { "select" }, .in_outage = true }),
};
