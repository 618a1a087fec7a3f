/* Operations that change the jobs of a selection. */
#include <signal.h>

#include "daemon/erasure.h"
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

/* The caller's, for jobs whose own has been erased. */
struct new_environment {
    bool given;
    struct strv variables;
    int64_t takers;
};

struct verb {
    struct sched_event event;
    /* The states that it looks for among jobs that were not named alone, unless others are asked.
     */
    bool states[JOB_STATE_COUNT];
    const struct edit *edit;             /* for `edit` and `retry` */
    struct new_environment *environment; /* for `retry` */
};

/* Its owner may have left the project since. One that is gone counts as the default. */
static int check_membership(const struct request *request, const struct needs *needs,
                            struct error *err)
{
    AUTO_FREE char *project = xstrdup(projects_find(request->daemon, needs->project)->name);
    return projects_resolve(request, &project, err) < 0 ? error_set(err, ERANGE, "%s", err->text)
                                                        : 0;
}

static bool edit_changes_needs(const struct edit *edit)
{
    return edit->no_gpus || needs_ask_for_room(&edit->needs) || edit->needs.time_ms;
}

/* With its context if it is for another engine, or is to be, since that must be checked. */
static int load_to_edit(const struct daemon *daemon, int64_t id, const struct edit *edit,
                        struct job_record *ret, struct error *err)
{
    bool loaded = store_load_job(daemon->store, id, JOB_FULL, ret);
    if (loaded && (needs_are_remote(&edit->needs) || needs_are_remote(&ret->spec.needs))) {
        job_record_free(ret);
        loaded = store_load_job(daemon->store, id, JOB_FOR_LAUNCH, ret);
    }
    return loaded ? 0 : error_set(err, ENOENT, "it cannot be read");
}

/* Changes only the record. */
static int apply_edit(const struct daemon *daemon, const struct edit *edit,
                      struct job_record *record, struct error *err)
{
    struct needs *needs = &record->spec.needs;
    bool leaves = needs_are_remote(&edit->needs) || needs_are_remote(needs);
    if (edit->priority != INT64_MIN)
        record->spec.priority = (int)edit->priority;
    if (!edit->no_gpus && !needs_ask_for_room(&edit->needs))
        needs->time_ms = edit->needs.time_ms ?: needs->time_ms;
    else if (needs_edit(needs, &edit->needs, edit->no_gpus, &daemon->config->defaults, err) < 0 ||
             parts_settle_needs(&record->spec.parts, needs, err) < 0)
        return error_result(err);
    if ((edit->needs.filter.where || edit->needs.engine) &&
        config_check_gpu_names(daemon->config, needs->filter.where, needs_are_remote(needs), err) <
            0)
        return error_result(err);
    if (leaves && remotes_check(daemon, &record->spec, remotes_owner(record), err) < 0)
        return error_result(err);
    if (leaves && !needs_are_remote(needs)) /* it may have come back with no limit */
        needs->time_ms = limits_cap_time(daemon, needs->time_ms);
    if (edit->to_default_project)
        free(TAKE(needs->project));
    if (record->spec.warn_signal && record->spec.warn_ms >= needs->time_ms)
        return error_set(err, EINVAL, "its limit must stay above the %s of its --warn",
                         format_span_exact(record->spec.warn_ms).text);
    return 0;
}

static int check_retry(const struct request *request, const struct job_record *record,
                       const struct new_environment *environment, struct error *err)
{
    if (!job_state_is_final(record->state))
        return error_set(err, EALREADY, "it is %s, and only a finished job can run again",
                         job_state_name(record->state));
    if (record->spec.attached)
        return error_set(err, EALREADY, "it ran under `tessel run`; type that command again");
    if (record->spec.gitlab)
        return error_set(err, EALREADY, "it is a CI job; retry it in GitLab");
    /* An administrator's own secrets must not go to somebody else's job. */
    if (!record->environment &&
        (!environment->given || request->caller.uid != record->submitter.uid))
        return error_set(
            err, ERANGE,
            "its environment has been erased, so only its owner can retry it, with a new one");
    int64_t failed = find_failed_awaited(request->daemon, &record->spec.rules);
    if (failed)
        return error_set(err, ERANGE,
                         "it is to follow job %lld, which has not succeeded; retry that too",
                         (long long)failed);
    return limits_check_queue(request->daemon, record->submitter.uid, 1, err);
}

static int retry_job(const struct request *request, const struct verb *verb, int64_t id,
                     struct error *err)
{
    struct daemon *daemon = request->daemon;
    AUTO(job_record_free) struct job_record record;
    if (load_to_edit(daemon, id, verb->edit, &record, err) < 0 ||
        check_retry(request, &record, verb->environment, err) < 0)
        return error_result(err);
    if (apply_edit(daemon, verb->edit, &record, err) < 0)
        return error_set(err, ERANGE, "%s", err->text);
    struct needs *needs = &record.spec.needs;
    if (check_membership(request, needs, err) < 0)
        return error_result(err);

    int64_t old_limit = needs->time_ms;
    needs->time_ms = needs_are_remote(needs) ? old_limit : limits_cap_time(daemon, old_limit);
    struct sched_job job = {
        .id = id,
        .user = record.submitter.uid,
        .priority = record.spec.priority,
        .needs = needs,
        .submitted_at = record.submitted_at,
        .state = JOB_PENDING,
        .attempt = record.attempt,
        .excused = record.excused,
        .evictions = job_record_evictions(&record),
        .next = record.next && (verb->edit->by_admin || !edit_changes_needs(verb->edit)),
        .rules = &record.spec.rules,
        .submission = record.submission,
        .likeness = record.likeness,
        .expected_mem = store_expected_memory(daemon->store, record.likeness),
        .retried = true,
    };
    if (daemon_apply(daemon, &(struct sched_event){ EVENT_SUBMIT, .job = &job }, err) < 0)
        return error_result(err);
    if (needs->time_ms != old_limit || edit_changes_needs(verb->edit) ||
        verb->edit->priority != INT64_MIN)
        store_edit_job(daemon->store, id, needs, job.priority, job.next);
    if (!record.environment) {
        store_set_environment(daemon->store, id, &verb->environment->variables);
        verb->environment->takers++;
    }
    return 0;
}

static int edit_job(struct daemon *daemon, int64_t id, const struct edit *edit, struct error *err)
{
    AUTO(job_record_free) struct job_record record;
    if (load_to_edit(daemon, id, edit, &record, err) < 0)
        return error_result(err);
    if (job_state_is_final(record.state))
        return error_set(err, EALREADY,
                         "it is over; `tessel retry` takes the same options, and runs it again");
    if (apply_edit(daemon, edit, &record, err) < 0)
        return error_result(err);
    struct sched_job job = { .id = id,
                             .user = record.submitter.uid,
                             .priority = record.spec.priority,
                             .needs = &record.spec.needs,
                             .next = edit->next ||
                                     (record.next &&
                                      (edit->by_admin || !job_state_is_waiting(record.state))) };
    if (daemon_apply(daemon, &(struct sched_event){ EVENT_EDIT, .job = &job }, err) < 0)
        return error_result(err);
    store_edit_job(daemon->store, id, job.needs, job.priority, job.next);
    return 0;
}

/* `noted` is false for a cancel that an outage would forget. A running job's shim does not. */
static int act_on(const struct request *request, const struct verb *verb, int64_t id, bool noted,
                  struct error *err)
{
    struct daemon *daemon = request->daemon;
    if (!noted && sched_needs(daemon->sched, id) && !sched_grant(daemon->sched, id))
        return error_set(err, ERANGE, "the daemon %s", daemon->outage.cause.text);
    if (verb->environment)
        return retry_job(request, verb, id, err);
    if (verb->edit)
        return edit_job(daemon, id, verb->edit, err);
    struct sched_event event = verb->event;
    event.id = id;
    return daemon_apply(daemon, &event, err);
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
        bool noted =
            !daemon->outage.active || verb->event.kind != EVENT_CANCEL || outage_note_cancels(&ids);
        for (size_t i = 0; i < ids.count; i++) {
            struct error why;
            after = ids.items[i];
            if (left_out && ids_have(left_out, after))
                continue;
            if (act_on(request, verb, after, noted, &why) == 0)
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

/* *ret is the caller's to free even on failure. */
static int read_edit(const struct request *request, struct edit *ret, struct error *err)
{
    const json_t *params = request->params;
    *ret = (struct edit){ .priority = INT64_MIN, .by_admin = request->caller.admin };
    if (needs_from_json(json_object_get(params, "needs"), &ret->needs, err) < 0 ||
        json_read_bool(params, "no_gpus", &ret->no_gpus, err) < 0 ||
        json_read_bool(params, "next", &ret->next, err) < 0 ||
        json_read_int(params, "priority", -PRIORITY_LIMIT, PRIORITY_LIMIT, &ret->priority, err) <
            0 ||
        (!needs_are_remote(&ret->needs) &&
         limits_check_time(request->daemon, ret->needs.time_ms, err) < 0) ||
        (ret->next && request_check_admin(request, "put a job first", err) < 0))
        return error_result(err);
    bool moves = ret->needs.project != NULL;
    if (moves && projects_resolve(request, &ret->needs.project, err) < 0)
        return error_result(err);
    ret->to_default_project = moves && !ret->needs.project;
    return 0;
}

int request_retry(const struct request *request, json_t **ret, struct error *err)
{
    AUTO(edit_free) struct edit edit;
    AUTO(context_free) struct context context = { 0 };
    json_t *env = json_object_get(request->params, "env");
    AUTO_JSON json_t *given = json_pack("{sO*}", "env", env);
    if (read_edit(request, &edit, err) < 0 || context_from_json(given, &context, err) < 0)
        return error_result(err);
    struct new_environment environment = { json_is_array(env), context.env, 0 };
    struct verb verb = { .states = { [JOB_FAILED] = true, [JOB_CANCELLED] = true },
                         .edit = &edit,
                         .environment = &environment };
    if (act(request, &verb, ret, err) < 0)
        return error_result(err);
    json_t *warnings = json_array();
    if (environment.takers)
        json_array_append_new(
            warnings, json_sprintf("%lld job%s had ended over %s ago, when an environment is "
                                   "erased, and so take%s this shell's",
                                   (long long)environment.takers, plural(environment.takers),
                                   format_span(erasure_age_ms(request->daemon)).text,
                                   environment.takers == 1 ? "s" : ""));
    json_object_set_new(*ret, "warnings", warnings);
    return 0;
}

int request_edit(const struct request *request, json_t **ret, struct error *err)
{
    AUTO(edit_free) struct edit edit;
    if (read_edit(request, &edit, err) < 0)
        return error_result(err);
    struct verb verb = { .states = { [JOB_PENDING] = true,
                                     [JOB_HELD] = true,
                                     [JOB_RUNNING] = true,
                                     [JOB_PAUSED] = true },
                         .edit = &edit };
    return act(request, &verb, ret, err);
}
