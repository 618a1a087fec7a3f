#include <inttypes.h>

#include "daemon/attached.h"
#include "daemon/job_json.h"
#include "daemon/requests.h"
#include "exec/inherit.h"

static int identify_client(const struct request *request, struct process_id *ret, struct error *err)
{
    struct backend *backend = request->daemon->backend;
    pid_t pid = connection_peer(request->connection)->pid;
    struct process client;
    if (connection_attachment(request->connection))
        return error_set(err, EINVAL, "a connection can have only one attached job");
    if (!process_read(pid, &client))
        return error_set(err, EIO,
                         "the daemon cannot see this process, which may be in another container; "
                         "use `tessel submit`");
    /* It would wait for room that its own job may hold. */
    int64_t job = backend->ops->enclosing_job(backend, pid);
    if (job)
        return error_set(err, EDEADLK, "inside job %" PRId64, job);
    *ret = client.id;
    return 0;
}

static int add_job(const struct request *request, struct spec *spec, int64_t *ret_id,
                   struct error *err)
{
    struct daemon *daemon = request->daemon;
    struct submitter submitter = { .uid = connection_peer(request->connection)->uid,
                                   .user = daemon->user };
    int64_t id = store_next_id(daemon->store);
    if ((spec->attached && identify_client(request, &submitter.client, err) < 0) ||
        needs_complete(&spec->needs, &daemon->config->defaults, err) < 0 ||
        daemon_add_job(daemon, spec, &submitter, err) < 0)
        return error_result(err);
    if (spec->attached)
        attached_add(daemon, id, submitter.client);
    *ret_id = id;
    return 0;
}

/* A client that comes back after its job has ended hears of that as if it had just happened. */
static int attach(const struct request *request, int64_t id, struct error *err)
{
    struct daemon *daemon = request->daemon;
    if (map_find_id(&daemon->attached, id) && !connection_attachment(request->connection))
        return attached_connect(daemon, id, request->connection, err);
    json_t *job = job_json(daemon, id, true);
    if (job)
        connection_send(request->connection, job_event_json(daemon, job));
    return 0;
}

int request_submit(const struct request *request, json_t **ret, struct error *err)
{
    struct daemon *daemon = request->daemon;
    AUTO(spec_free) struct spec spec = { 0 };
    if (spec_from_json(request->params, &spec, err) < 0)
        return error_result(err);

    int64_t id = spec.key ? store_find_key(daemon->store, spec.key) : 0;
    if (!id && add_job(request, &spec, &id, err) < 0)
        return err->code == ERANGE && daemon_config_is_stale(daemon)
                   ? error_set(err, ERANGE, "%s; " STALE_CONFIG_NOTE, err->text)
                   : error_result(err);
    if (spec.attached && attach(request, id, err) < 0)
        return error_result(err);

    AUTO_STRV struct strv warnings = { 0 };
    if (!spec.attached)
        inherit_list_shortfalls(&spec.context, &warnings);
    *ret = json_pack("{sI s[I] so}", "id", (json_int_t)id, "ids", (json_int_t)id, "warnings",
                     json_from_strv(&warnings));
    return 0;
}
