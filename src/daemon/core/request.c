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

static int no_such_job(const struct selector *selector, int64_t id, struct error *err)
{
    return selector->missing_ok
               ? 0
               : error_set(err, ENOENT, "there is no job %" PRId64 "; `tessel ls --all` lists them",
                           id);
}

static int find_last(const struct request *request, int64_t *ret, struct error *err)
{
    *ret = store_last_job(daemon_store(request->daemon), request->caller.uid);
    return *ret ? 0 : error_set(err, ENOENT, "there is no last job: you have submitted none");
}

/* Adds to *n_read the tasks that it took to find them. */
static int resolve_array(const struct request *request, struct array_ref array,
                         struct selector *out, int64_t *n_read, struct error *err)
{
    struct store *store = daemon_store(request->daemon);
    if (!array.id && find_last(request, &array.id, err) < 0)
        return error_result(err);
    struct id_range whole = store_find_submission(store, array.id);
    if (!whole.first)
        return no_such_job(out, array.id, err);
    if (array.part == ARRAY_OR_JOB && array.id != whole.first)
        whole = (struct id_range){ array.id, array.id };
    size_t before = out->n_ranges;
    if (array.part != ARRAY_TASKS)
        APPEND(out->ranges, out->n_ranges) = whole;
    else
        *n_read += store_find_tasks(store, whole.first, array.tasks, out);
    if (*n_read > TASKS_MAX)
        return error_set(err, EINVAL, "over %d tasks are named; name whole arrays", TASKS_MAX);
    if (out->n_ranges > SELECTOR_RANGES_MAX)
        return error_set(err, EINVAL, "over %d ids are named; use ranges or filters",
                         SELECTOR_RANGES_MAX);
    if (out->n_ranges > before || out->missing_ok)
        return 0;
    return error_set(err, ENOENT,
                     "job %" PRId64 " has no task %" PRId64 "; `tessel ls %" PRId64
                     "_` lists what it has",
                     array.id, array.tasks.first, array.id);
}

static int resolve_ids(const struct request *request, struct selector *ret, struct ids *ret_named,
                       int64_t *n_read, struct error *err)
{
    bool has_ids = selector_has_ids(ret);
    int64_t last;
    ret->caller = request->caller.uid;
    if (ret->last && find_last(request, &last, err) < 0)
        return error_result(err);
    if (ret->last)
        APPEND(ret->ranges, ret->n_ranges) = (struct id_range){ last, last };
    ret->last = false;
    for (size_t i = 0; i < ret->n_arrays; i++)
        if (resolve_array(request, ret->arrays[i], ret, n_read, err) < 0)
            return error_result(err);
    free(TAKE(ret->arrays));
    ret->n_arrays = 0;
    for (size_t i = 0; i < ret->n_ranges; i++) {
        int64_t id = ret->ranges[i].first;
        if (id != ret->ranges[i].last)
            continue;
        if (store_has_job(daemon_store(request->daemon), id))
            APPEND(ret_named->items, ret_named->count) = id;
        else if (no_such_job(ret, id, err) < 0)
            return error_result(err);
    }
    if (has_ids && !ret->n_ranges) /* or it would choose every job */
        APPEND(ret->ranges, ret->n_ranges) = (struct id_range){ JOB_ID_MAX, JOB_ID_MAX };
    ids_sort(ret_named);
    selector_merge_ranges(ret);
    return 0;
}

int request_selector(const struct request *request, struct selector *ret, struct ids *ret_named,
                     struct error *err)
{
    if (selector_from_json(json_object_get(request->params, "select"), ret, err) < 0)
        return error_result(err);
    return resolve_ids(request, ret, ret_named, &(int64_t){ 0 }, err);
}

/* Adds to *count how many ranges that makes. */
static int resolve_awaited(const struct request *request, struct selector *ids, size_t *count,
                           int64_t *n_read, struct error *err)
{
    AUTO(ids_free) struct ids named = { 0 };
    if (resolve_ids(request, ids, &named, n_read, err) < 0)
        return error_result(err);
    *count += ids->n_ranges;
    if (*count > SELECTOR_RANGES_MAX)
        return error_set(err, EINVAL, "over %d ids are awaited; use ranges or whole arrays",
                         SELECTOR_RANGES_MAX);
    struct store *store = daemon_store(request->daemon);
    for (const struct id_range *it = ids->ranges; it != ids->ranges + ids->n_ranges; it++) {
        int64_t missing = !store_has_job(store, it->last)    ? it->last
                          : !store_has_job(store, it->first) ? it->first
                                                             : store_find_staged(store, *it).first;
        if (missing)
            return error_set(err, ENOENT, "there is no job %" PRId64 " to wait for", missing);
    }
    return 0;
}

int request_resolve_rules(const struct request *request, struct rules *rules, struct error *err)
{
    enum { SAME_TASK_MAX = 64 };   /* each costs every task a search */
    enum { DELAYED_MAX = 100000 }; /* the start of each is looked up at once */
    size_t count = 0, for_tasks = 0;
    int64_t n_read = 0, delayed = 0;
    for (struct condition *it = rules->conditions; it != rules->conditions + rules->n_conditions;
         it++) {
        if (resolve_awaited(request, &it->jobs,
                            it->kind == CONDITION_SAME_TASK ? &for_tasks : &count, &n_read,
                            err) < 0)
            return error_result(err);
        for (size_t i = 0; it->delay_ms && i < it->jobs.n_ranges; i++)
            delayed += it->jobs.ranges[i].last - it->jobs.ranges[i].first + 1;
    }
    if (delayed > DELAYED_MAX)
        return error_set(err, EINVAL,
                         "a delay can follow the start of at most %d jobs; name the last of them",
                         DELAYED_MAX);
    if (for_tasks > SAME_TASK_MAX)
        return error_set(err, EINVAL, "a task can follow the same task of at most %d arrays",
                         SAME_TASK_MAX);
    return resolve_awaited(request, &rules->after, &count, &n_read, err)
               ?: resolve_awaited(request, &rules->after_any, &count, &n_read, err);
}

int request_complete_needs(const struct request *request, struct needs *needs, struct error *err)
{
    const struct daemon *daemon = request->daemon;
    if (config_check_gpu_names(daemon_config(daemon), needs->filter.where, needs_are_remote(needs),
                               err) < 0)
        return error_result(err);
    if (needs_are_remote(needs))
        return needs_complete(needs, &daemon_config(daemon)->defaults, err);
    /* A runner's limit is GitLab's timeout, which is cut to the rules like a default. */
    bool asked = needs->time_ms && !connection_role(request->connection);
    if (needs_complete(needs, &daemon_config(daemon)->defaults, err) < 0)
        return error_result(err);
    if (asked)
        return limits_check_time(daemon, request->caller.uid, needs, needs->partition, err);
    needs->time_ms = limits_cap_time(daemon, request->caller.uid, needs);
    return 0;
}
