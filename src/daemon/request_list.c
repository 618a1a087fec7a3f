#include <inttypes.h>

#include "daemon/job_json.h"
#include "daemon/requests.h"

enum { PAGE_DEFAULT = 500, PAGE_MAX = 10000, OVERVIEW_DEFAULT = 20, OVERVIEW_MAX = 1000 };

/* A full job holds its command, so a page is also bounded by size. */
#define PAGE_MAX_BYTES ((size_t)8 << 20)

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
    struct store *store = request->daemon->store;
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
        if (id >= store_next_id(store))
            return error_set(err, ENOENT,
                             "there is no job %" PRId64 "; `tessel ls --all` lists them", id);
        APPEND(ret_named->items, ret_named->count) = id;
    }
    ids_sort(ret_named);
    selector_merge_ranges(ret);
    return 0;
}

int request_list(const struct request *request, json_t **ret, struct error *err)
{
    AUTO(selector_free) struct selector selector = { 0 };
    AUTO(ids_free) struct ids named = { 0 };
    int64_t after = 0, limit = PAGE_DEFAULT;
    bool brief = false;
    if (request_selector(request, &selector, &named, err) < 0 ||
        json_read_int(request->params, "after", 0, JOB_ID_MAX, &after, err) < 0 ||
        json_read_int(request->params, "limit", 1, PAGE_MAX, &limit, err) < 0 ||
        json_read_bool(request->params, "brief", &brief, err) < 0)
        return error_result(err);

    AUTO(ids_free) struct ids ids = { 0 };
    store_select(request->daemon->store, &selector, after, (size_t)limit + 1, &ids);
    enum job_view view = brief                                      ? VIEW_BRIEF
                         : json_get_bool(request->params, "rows")   ? VIEW_ROW
                         : json_get_bool(request->params, "series") ? VIEW_SERIES
                                                                    : VIEW_FULL;
    json_t *jobs = json_array();
    size_t taken = 0;
    for (size_t bytes = 0; taken < MIN(ids.count, (size_t)limit) && bytes < PAGE_MAX_BYTES;
         taken++) {
        json_t *job = job_json(request->daemon, request->caller, ids.items[taken], view);
        bytes += json_dumpb(json_object_get(job, "command"), NULL, 0, JSON_COMPACT);
        json_array_append_new(jobs, job);
    }
    *ret = json_pack("{so so}", "jobs", jobs, "next",
                     json_from_figure(taken < ids.count ? ids.items[taken - 1] : -1));
    return 0;
}

void select_running(const struct daemon *daemon, size_t limit, struct ids *out)
{
    struct selector running = { .states = { [JOB_RUNNING] = true, [JOB_PAUSED] = true } };
    store_select(daemon->store, &running, 0, limit, out);
}

void select_waiting(const struct daemon *daemon, size_t limit, struct ids *out)
{
    struct selector waiting = { .states = { [JOB_PENDING] = true, [JOB_HELD] = true } };
    store_select(daemon->store, &waiting, 0, limit, out);
}

int request_overview(const struct request *request, json_t **ret, struct error *err)
{
    const struct daemon *daemon = request->daemon;
    int64_t asked = OVERVIEW_DEFAULT;
    if (json_read_int(request->params, "limit", 1, OVERVIEW_MAX, &asked, err) < 0)
        return error_result(err);
    size_t limit = (size_t)asked;
    size_t waiting = sched_count(daemon->sched, JOB_PENDING) + sched_count(daemon->sched, JOB_HELD);
    size_t unfinished =
        waiting + sched_count(daemon->sched, JOB_RUNNING) + sched_count(daemon->sched, JOB_PAUSED);

    /* However long one kind's list is, the others keep a few rows. */
    AUTO(ids_free) struct ids ids = { 0 };
    store_select_recent(daemon->store, MAX(limit / 8, limit - MIN(limit, unfinished)), &ids);
    size_t recent = ids.count;
    select_running(daemon, limit - ids.count - MIN(waiting, limit / 4), &ids);
    select_waiting(daemon, limit - ids.count, &ids);
    ids_sort(&ids);
    *ret =
        json_pack("{so sI}", "jobs",
                  jobs_json(daemon, request->caller, &ids, json_get_bool(request->params, "rows")),
                  "omitted", (json_int_t)(unfinished - (ids.count - recent)));
    return 0;
}
