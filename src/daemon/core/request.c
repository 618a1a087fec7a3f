#include "daemon/core/request.h"
#include "daemon/core/limits.h"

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
    if (request->caller.admin ||
        store_job_owner(daemon_store(request->daemon), id) == request->caller.uid)
        return 0;
    AUTO(job_record_free) struct job_record job;
    store_load_job(daemon_store(request->daemon), id, JOB_FULL, &job);
    return error_set(err, EPERM,
                     "job %" PRId64 " is not yours; ask its owner, %s, or an administrator", id,
                     job.submitter.user ?: "who is unknown");
}

int request_check_admin(const struct request *request, const char *what, struct error *err)
{
    const char *group = daemon_config(request->daemon)->admin_group;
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
                     "started_at", json_from_time(daemon_started_at(daemon)), "state_dir",
                     json_from_text(daemon_paths(daemon)->state), "config",
                     json_from_text(daemon_paths(daemon)->config), "warning",
                     daemon_outage(daemon) ? json_from_text(daemon_outage(daemon)->text) : NULL);
}

int request_selector(const struct request *request, struct selector *ret, struct ids *ret_named,
                     struct error *err)
{
    if (selector_from_json(json_object_get(request->params, "select"), ret, err) < 0)
        return error_result(err);
    return request_resolve_ids(request, ret, ret_named, err);
}

int request_resolve_ids(const struct request *request, struct selector *ret, struct ids *ret_named,
                        struct error *err)
{
    struct store *store = daemon_store(request->daemon);
    ret->caller = request->caller.uid;
    if (ret->last) {
        int64_t id = store_last_job(store, request->caller.uid);
        if (!id)
            return error_set(err, ENOENT, "there is no last job: you have submitted none");
        APPEND(ret->ranges, ret->n_ranges) = (struct id_range){ id, id };
        ret->last = false;
    }
    for (size_t i = 0; i < ret->n_ranges; i++) {
        int64_t id = ret->ranges[i].first;
        if (id != ret->ranges[i].last)
            continue;
        if (!store_has_job(store, id))
            return error_set(err, ENOENT,
                             "there is no job %" PRId64 "; `tessel ls --all` lists them", id);
        APPEND(ret_named->items, ret_named->count) = id;
    }
    ids_sort(ret_named);
    selector_merge_ranges(ret);
    return 0;
}

int request_complete_needs(const struct request *request, struct needs *needs, struct error *err)
{
    const struct daemon *daemon = request->daemon;
    if (config_check_gpu_names(daemon_config(daemon), needs->filter.where, needs_are_remote(needs),
                               err) < 0)
        return error_result(err);
    if (needs_are_remote(needs))
        return needs_complete(needs, &daemon_config(daemon)->defaults, err);
    if (limits_check_time(daemon, needs->time_ms, err) < 0 ||
        needs_complete(needs, &daemon_config(daemon)->defaults, err) < 0)
        return error_result(err);
    needs->time_ms = limits_cap_time(daemon, needs->time_ms);
    return 0;
}
