/* Operations that change the jobs of a selection. */
#include <signal.h>

#include "daemon/limits.h"
#include "daemon/projects.h"
#include "daemon/remotes.h"
#include "daemon/requests.h"

enum { BATCH = 1000 };

struct edit {
    struct needs needs;
    bool no_gpus, next, to_default_project;
    bool by_admin;    /* or a job that was put first could grow, and stay first */
    int64_t priority; /* INT64_MIN to leave it */
};

struct verb {
    struct sched_event event;
    /* The states that it looks for among jobs that were not named alone, unless others are asked.
     */
    bool states[JOB_STATE_COUNT];
    const struct edit *edit;
};

/* Its owner may have left the project since. One that is gone counts as the default. */
static int check_membership(const struct request *request, const struct needs *needs,
                            struct error *err)
{
    AUTO_FREE char *project = xstrdup(projects_find(request->daemon, needs->project)->name);
    return projects_resolve(request, &project, err) < 0 ? error_set(err, ERANGE, "%s", err->text)
                                                        : 0;
}

static int check_engine(const struct daemon *daemon, int64_t id, struct error *err)
{
    AUTO(job_record_free) struct job_record job;
    if (store_load_job(daemon->store, id, JOB_FOR_LAUNCH, &job) &&
        remotes_check(daemon, &job.spec, remotes_owner(&job), err) < 0)
        return error_set(err, ERANGE, "%s", err->text);
    return 0;
}

static int retry_job(const struct request *request, int64_t id, struct error *err)
{
    struct daemon *daemon = request->daemon;
    AUTO(job_record_free) struct job_record record;
    if (!store_load_job(daemon->store, id, JOB_FULL, &record))
        return error_set(err, ENOENT, "it cannot be read");
    if (!job_state_is_final(record.state))
        return error_set(err, EALREADY, "it is %s, and only a finished job can run again",
                         job_state_name(record.state));
    if (record.spec.attached)
        return error_set(err, EALREADY, "it ran under `tessel run`; type that command again");
    if (record.spec.gitlab)
        return error_set(err, EALREADY, "it is a CI job; retry it in GitLab");
    if (needs_are_remote(&record.spec.needs) && check_engine(daemon, id, err) < 0)
        return error_result(err);
    if (limits_check_queue(daemon, record.submitter.uid, 1, err) < 0 ||
        check_membership(request, &record.spec.needs, err) < 0)
        return error_result(err);
    int64_t old_limit = record.spec.needs.time_ms;
    record.spec.needs.time_ms =
        needs_are_remote(&record.spec.needs) ? old_limit : limits_cap_time(daemon, old_limit);
    struct sched_job job = {
        .id = id,
        .user = record.submitter.uid,
        .priority = record.spec.priority,
        .needs = &record.spec.needs,
        .submitted_at = record.submitted_at,
        .state = JOB_PENDING,
        .attempt = record.attempt,
        .excused = record.excused,
        .next = record.next,
        .rules = &record.spec.rules,
        .submission = record.submission,
        .retried = true,
    };
    int64_t failed = find_failed_awaited(daemon, job.rules);
    if (failed)
        return error_set(err, ERANGE,
                         "it is to follow job %lld, which has not succeeded; retry that too",
                         (long long)failed);
    if (daemon_apply(daemon, &(struct sched_event){ EVENT_SUBMIT, .job = &job }, err) < 0)
        return error_result(err);
    if (job.needs->time_ms != old_limit)
        store_edit_job(daemon->store, id, job.needs, job.priority, job.next);
    return 0;
}

static int edit_job(struct daemon *daemon, int64_t id, const struct edit *edit, struct error *err)
{
    AUTO(job_record_free) struct job_record record;
    bool leaves = needs_are_remote(&edit->needs) ||
                  needs_are_remote(sched_needs(daemon->sched, id) ?: &edit->needs);
    if (!store_load_job(daemon->store, id, leaves ? JOB_FOR_LAUNCH : JOB_FULL, &record))
        return error_set(err, ENOENT, "it cannot be read");
    struct needs *needs = &record.spec.needs;
    struct sched_job job = {
        .id = id,
        .user = record.submitter.uid,
        .priority = edit->priority == INT64_MIN ? record.spec.priority : (int)edit->priority,
        .needs = needs,
        .next =
            edit->next || (record.next && (edit->by_admin || !job_state_is_waiting(record.state)))
    };
    if (!edit->no_gpus && !needs_ask_for_room(&edit->needs))
        needs->time_ms = edit->needs.time_ms ?: needs->time_ms;
    else if (needs_edit(needs, &edit->needs, edit->no_gpus, &daemon->config->defaults, err) < 0 ||
             parts_settle_needs(&record.spec.parts, needs, err) < 0)
        return error_result(err);
    if (leaves && remotes_check(daemon, &record.spec, remotes_owner(&record), err) < 0)
        return error_result(err);
    if (leaves && !needs_are_remote(needs)) /* it may have come back with no limit */
        needs->time_ms = limits_cap_time(daemon, needs->time_ms);
    if (edit->to_default_project)
        free(TAKE(needs->project));
    if (record.spec.warn_signal && record.spec.warn_ms >= needs->time_ms)
        return error_set(err, EINVAL, "its limit must stay above the %s of its --warn",
                         format_span_exact(record.spec.warn_ms).text);
    if (daemon_apply(daemon, &(struct sched_event){ EVENT_EDIT, .job = &job }, err) < 0)
        return error_result(err);
    store_edit_job(daemon->store, id, needs, job.priority, job.next);
    return 0;
}

static int act_on(const struct request *request, const struct verb *verb, int64_t id,
                  struct error *err)
{
    struct daemon *daemon = request->daemon;
    if (verb->edit)
        return edit_job(daemon, id, verb->edit, err);
    struct sched_event event = verb->event;
    event.id = id;
    return event.kind == EVENT_SUBMIT ? retry_job(request, id, err)
                                      : daemon_apply(daemon, &event, err);
}

static json_t *skipped_json(const struct daemon *daemon, int64_t id, struct error *why)
{
    AUTO(job_record_free) struct job_record job;
    store_load_job(daemon->store, id, JOB_BRIEF, &job);
    if (why->code == ENOENT)
        error_format(why, ENOENT, "it is already %s",
                     job.state == JOB_FAILED ? "over, having failed" : job_state_name(job.state));
    return json_pack("{sI ss so}", "id", (json_int_t)id, "state", job_state_name(job.state), "text",
                     json_from_text(why->text));
}

/* With no `left_out`, every job that stays as it is gets reported. */
static void act_on_all(const struct request *request, const struct verb *verb,
                       const struct selector *selector, const struct ids *left_out, json_t *result)
{
    const struct daemon *daemon = request->daemon;
    for (int64_t after = 0;;) {
        AUTO(ids_free) struct ids ids = { 0 };
        store_select(daemon->store, selector, after, BATCH, &ids);
        for (size_t i = 0; i < ids.count; i++) {
            struct error why;
            after = ids.items[i];
            if (left_out && ids_have(left_out, after))
                continue;
            if (act_on(request, verb, after, &why) == 0)
                json_array_append_new(json_object_get(result, "changed"), json_integer(after));
            else if (!left_out || why.code == ERANGE || why.code == EINVAL)
                json_array_append_new(json_object_get(result, "skipped"),
                                      skipped_json(daemon, after, &why));
        }
        if (ids.count < BATCH)
            return;
    }
}

/* A job that is named alone is tried whatever its state, so that the user hears why it stays. */
static void act_on_named(const struct request *request, const struct verb *verb,
                         struct selector selector, const struct ids *named, json_t *result)
{
    AUTO_FREE struct id_range *ranges = xcalloc(named->count, sizeof *ranges);
    for (size_t i = 0; i < named->count; i++)
        ranges[i] = (struct id_range){ named->items[i], named->items[i] };
    selector.ranges = ranges;
    selector.n_ranges = named->count;
    selector_merge_ranges(&selector);
    if (named->count)
        act_on_all(request, verb, &selector, NULL, result);
}

/* A mistyped name must not look like success, though "whatever is held" may well be nothing. */
static bool names_nothing(const struct daemon *daemon, struct selector selector)
{
    AUTO(ids_free) struct ids any = { 0 };
    memset(selector.states, 0, sizeof selector.states);
    selector.all = false;
    store_select(daemon->store, &selector, 0, 1, &any);
    return !any.count && !selector_is_empty(&selector);
}

/* An administrator reaches other users' jobs only by naming the jobs or the user. */
static int confine_to_rights(const struct request *request, struct selector *selector,
                             const struct ids *named, struct error *err)
{
    for (size_t i = 0; i < named->count; i++)
        if (request_check_owner(request, named->items[i], err) < 0)
            return error_result(err);
    bool own = selector->own || !request->caller.admin || !(selector->n_ranges || selector->user);
    selector->own = false;
    if (names_nothing(request->daemon, *selector))
        return error_set(err, ENOENT, "no job matches; `tessel ls --all` lists them");
    selector->own = own;
    if (selector->own && names_nothing(request->daemon, *selector))
        return error_set(err, EPERM, "only other users' jobs match%s",
                         request->caller.admin ? "; name them by id or with --user"
                                               : "; ask their owners or an administrator");
    return 0;
}

static int act(const struct request *request, const struct verb *verb, json_t **ret,
               struct error *err)
{
    AUTO(selector_free) struct selector selector = { 0 };
    AUTO(ids_free) struct ids named = { 0 };
    if (request_selector(request, &selector, &named, err) < 0)
        return error_result(err);
    if (selector_is_empty(&selector))
        return error_set(err, EINVAL, "no jobs are chosen; give ids, a filter or \"all\"");
    if (confine_to_rights(request, &selector, &named, err) < 0)
        return error_result(err);

    *ret = json_pack("{s[] s[]}", "changed", "skipped");
    act_on_named(request, verb, selector, &named, *ret);
    if (!selector_has_states(&selector))
        memcpy(selector.states, verb->states, sizeof selector.states);
    act_on_all(request, verb, &selector, &named, *ret);
    return 0;
}

int request_cancel(const struct request *request, json_t **ret, struct error *err)
{
    struct verb verb = {
        { .kind = EVENT_CANCEL },
        .states = { [JOB_PENDING] = true,
                    [JOB_HELD] = true,
                    [JOB_RUNNING] = true,
                    [JOB_PAUSED] = true },
    };
    if (json_read_bool(request->params, "force", &verb.event.force, err) < 0)
        return error_result(err);
    return act(request, &verb, ret, err);
}

int request_hold(const struct request *request, json_t **ret, struct error *err)
{
    return act(request, &(struct verb){ { .kind = EVENT_HOLD }, .states[JOB_PENDING] = true }, ret,
               err);
}

int request_release(const struct request *request, json_t **ret, struct error *err)
{
    return act(request, &(struct verb){ { .kind = EVENT_RELEASE }, .states[JOB_HELD] = true }, ret,
               err);
}

int request_retry(const struct request *request, json_t **ret, struct error *err)
{
    struct verb verb = { { .kind = EVENT_SUBMIT },
                         .states = { [JOB_FAILED] = true, [JOB_CANCELLED] = true } };
    return act(request, &verb, ret, err);
}

int request_signal(const struct request *request, json_t **ret, struct error *err)
{
    int64_t signal = 0;
    if (json_read_int(request->params, "signal", 1, NSIG - 1, &signal, err) < 0)
        return error_result(err);
    if (!signal)
        return error_set(err, EINVAL, "\"signal\" is missing");
    struct verb verb = { { EVENT_SIGNAL, .signal = (int)signal },
                         .states = { [JOB_RUNNING] = true, [JOB_PAUSED] = true } };
    return act(request, &verb, ret, err);
}

static void edit_free(struct edit *edit)
{
    needs_free(&edit->needs);
}

int request_edit(const struct request *request, json_t **ret, struct error *err)
{
    const json_t *params = request->params;
    AUTO(edit_free) struct edit edit = { .priority = INT64_MIN, .by_admin = request->caller.admin };
    if (needs_from_json(json_object_get(params, "needs"), &edit.needs, err) < 0 ||
        json_read_bool(params, "no_gpus", &edit.no_gpus, err) < 0 ||
        json_read_bool(params, "next", &edit.next, err) < 0 ||
        json_read_int(params, "priority", -PRIORITY_LIMIT, PRIORITY_LIMIT, &edit.priority, err) <
            0 ||
        (!needs_are_remote(&edit.needs) &&
         limits_check_time(request->daemon, edit.needs.time_ms, err) < 0) ||
        (edit.next && request_check_admin(request, "put a job first", err) < 0))
        return error_result(err);
    bool moves = edit.needs.project != NULL;
    if (moves && projects_resolve(request, &edit.needs.project, err) < 0)
        return error_result(err);
    edit.to_default_project = moves && !edit.needs.project;
    struct verb verb = { .states = { [JOB_PENDING] = true,
                                     [JOB_HELD] = true,
                                     [JOB_RUNNING] = true,
                                     [JOB_PAUSED] = true },
                         .edit = &edit };
    return act(request, &verb, ret, err);
}
