#include "daemon/requests/requests.h"

#include "daemon/core/limits.h"
#include "daemon/core/projects.h"
#include "daemon/services/bookings/bookings.h"
#include "daemon/services/engines/engines.h"
#include "model/code.h"
#include "store/snapshots.h"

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
    bool loaded = store_load_job(daemon_store(daemon), id, JOB_FULL, ret);
    if (loaded && (needs_are_remote(&edit->needs) || needs_are_remote(&ret->spec.needs))) {
        job_record_free(ret);
        loaded = store_load_job(daemon_store(daemon), id, JOB_FOR_LAUNCH, ret);
    }
    return loaded ? 0 : error_set(err, ENOENT, "it cannot be read");
}

/* For a job that stays on this machine, or comes back to it. A limit that it was given stands,
 * unless the edit changes it or the rules that it falls under. */
static int settle_time(const struct daemon *daemon, const struct edit *edit, bool comes_back,
                       struct job_record *record, struct error *err)
{
    struct needs *needs = &record->spec.needs;
    const struct grant *grant = sched_grant(daemon_sched(daemon), record->id);
    bool moves = edit->needs.partition || edit->needs.project || edit->to_default_project;
    if (edit->needs.time_ms || (moves && needs->time_ms))
        return limits_check_time(daemon, record->submitter.uid, needs,
                                 grant ? grant->node : needs->partition, err);
    if (comes_back || (!grant && !needs->time_ms && (moves || edit_changes_needs(edit))))
        needs->time_ms = limits_cap_time(daemon, record->submitter.uid, needs);
    return 0;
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
    else if (needs_edit(needs, &edit->needs, edit->no_gpus, &daemon_config(daemon)->defaults, err) <
                 0 ||
             parts_settle_needs(&record->spec.parts, needs, err) < 0)
        return error_result(err);
    if ((edit->needs.filter.where || edit->needs.engine) &&
        config_check_gpu_names(daemon_config(daemon), needs->filter.where, needs_are_remote(needs),
                               err) < 0)
        return error_result(err);
    if (leaves && (code_check(&record->spec, err) < 0 ||
                   engines_check(daemon, &record->spec, engines_owner(record), err) < 0))
        return error_result(err);
    if (edit->to_default_project)
        free(TAKE(needs->project));
    if (!needs_are_remote(needs) && settle_time(daemon, edit, leaves, record, err) < 0)
        return error_result(err);
    if (record->spec.warn_signal && !json_object_get(record->spec.slurm, "signal_to") &&
        record->spec.warn_ms >= needs->time_ms)
        return error_set(err, EINVAL, "its limit must stay above the %s of its --warn",
                         format_span_exact(record->spec.warn_ms).text);
    return 0;
}

static int check_retry(const struct request *request, const struct job_record *record,
                       const struct edit *edit, struct error *err)
{
    if (!job_state_is_final(record->state))
        return error_set(err, EALREADY, "it is %s, and only a finished job can run again",
                         job_state_name(record->state));
    if (record->spec.attached)
        return error_set(err, EALREADY, "it ran under `tessel run`; type that command again");
    if (record->spec.gitlab)
        return error_set(err, EALREADY, "it is a CI job; retry it in GitLab");
    if (record->has_script && !record->environment)
        return error_set(err, ERANGE,
                         "its script has been erased with its environment; submit it again");
    if (code_snapshot(&record->spec) &&
        !store_keeps_snapshot(daemon_store(request->daemon), record->submission))
        return error_set(err, ERANGE, "its snapshot has been removed; submit it again");
    for (size_t i = 0; !record->environment && i < record->spec.parts.count; i++)
        if (record->spec.parts.items[i].env.count)
            return error_set(err, ERANGE,
                             "the env= of its service %s has been erased with its environment; "
                             "submit it again",
                             record->spec.parts.items[i].alias);
    /* An administrator's own secrets must not go to somebody else's job. */
    if (!record->environment && (!edit->has_env || request->caller.uid != record->submitter.uid))
        return error_set(
            err, ERANGE,
            "its environment has been erased, so only its owner can retry it, with a new one");
    return limits_check_queue(request->daemon, record->submitter.uid, 1, err);
}

/* The rules may have changed since it was submitted. */
static int renew_time(const struct daemon *daemon, int64_t uid, struct needs *needs,
                      struct error *err)
{
    needs->time_ms = needs->time_ms
                         ? MIN(needs->time_ms, account_limits(daemon, uid).max_time_ms ?: NEVER)
                         : limits_cap_time(daemon, uid, needs);
    return limits_check_time(daemon, uid, needs, needs->partition, err);
}

int retry_job(const struct request *request, int64_t id, struct edit *edit, struct error *err)
{
    struct daemon *daemon = request->daemon;
    AUTO(job_record_free) struct job_record record;
    if (load_to_edit(daemon, id, edit, &record, err) < 0 ||
        check_retry(request, &record, edit, err) < 0)
        return error_result(err);
    account_recall(daemon, record.submitter.uid, id); /* it may not be the caller's */
    if (apply_edit(daemon, edit, &record, err) < 0)
        return error_set(err, ERANGE, "%s", err->text);
    struct needs *needs = &record.spec.needs;
    bool was_booked = needs->booking;
    if (check_membership(request, needs, err) < 0 || bookings_admit(request, needs, err) < 0)
        return error_result(err);

    bool excuses = edit->requeues && record.attempt > record.excused;
    int64_t old_limit = needs->time_ms;
    if (!needs_are_remote(needs) && renew_time(daemon, record.submitter.uid, needs, err) < 0)
        return error_result(err);
    struct sched_job job = {
        .id = id,
        .user = record.submitter.uid,
        .priority = record.spec.priority,
        .needs = needs,
        .submitted_at = record.submitted_at,
        .state = edit->hold ? JOB_HELD : JOB_PENDING,
        .attempt = record.attempt,
        .excused = record.excused + excuses,
        .evictions = job_record_evictions(&record),
        .next = record.next && (edit->by_admin || !edit_changes_needs(edit)),
        .rules = &record.spec.rules,
        .submission = record.submission,
        .likeness = record.likeness,
        .expected_mem = store_expected_memory(daemon_store(daemon), record.likeness),
        .retried = true,
        .name = record.spec.name,
        .begin_at = record.spec.rules.begin_at,
        .requeue = record.spec.rules.requeue,
    };
    AUTO(awaited_free) struct awaited awaited = { 0 };
    awaited_describe(&awaited, daemon_store(daemon), record.task, &job);
    if (job.doomed_by || job.follows_failed)
        return error_set(err, ERANGE,
                         "it is to follow job %lld, which has not succeeded; retry that too",
                         (long long)(job.doomed_by ?: job.follows_failed));
    if (daemon_apply(daemon, &(struct sched_event){ EVENT_SUBMIT, .job = &job }, err) < 0)
        return error_result(err);
    if (needs->time_ms != old_limit || (was_booked && !needs->booking) ||
        edit_changes_needs(edit) || edit->priority != INT64_MIN)
        store_edit_job(daemon_store(daemon), id, needs, job.priority, job.next);
    if (excuses)
        store_excuse_attempt(daemon_store(daemon), id, needs);
    if (record.cancelled_by >= 0 && record.cancelled_by != record.submitter.uid)
        store_set_canceller(daemon_store(daemon), id, -1);
    if (!record.environment) {
        store_set_environment(daemon_store(daemon), id, &edit->context.env);
        edit->env_takers++;
    }
    return 0;
}

int requeue_job(const struct request *request, int64_t id, struct edit *edit, struct error *err)
{
    AUTO(job_record_free) struct job_record record;
    if (!store_load_job(daemon_store(request->daemon), id, JOB_FULL, &record))
        return error_set(err, ENOENT, "it cannot be read");
    if (record.spec.rules.requeue == REQUEUE_NEVER)
        return error_set(
            err, ERANGE,
            "it was submitted never to be queued again; once it is over, `tessel retry` runs it");
    if (job_state_is_final(record.state))
        return retry_job(request, id, edit, err);
    if (record.spec.gitlab)
        return error_set(err, ERANGE, "it is a CI job; cancel it, and retry it in GitLab");
    const struct needs *needs = &record.spec.needs;
    if (sched_grant(daemon_sched(request->daemon), id) &&
        sched_longest_limit(daemon_sched(request->daemon), record.submitter.uid, needs) <
            (needs->time_ms ?: NEVER))
        return error_set(err, ERANGE,
                         "no partition's members and max_time would let it start again; let it "
                         "finish, or cancel it and `tessel retry` it with other needs");
    if (daemon_apply(request->daemon,
                     &(struct sched_event){ EVENT_REQUEUE, id, .hold = edit->hold }, err) < 0)
        return error_set(err, ERANGE, "%s", err->text); /* which is told even for one of many */
    return 0;
}

static int edit_needs(struct daemon *daemon, const struct edit *edit, struct job_record *record,
                      struct error *err)
{
    if (apply_edit(daemon, edit, record, err) < 0)
        return error_result(err);
    struct sched_job job = { .id = record->id,
                             .user = record->submitter.uid,
                             .priority = record->spec.priority,
                             .needs = &record->spec.needs,
                             .by_admin = edit->by_admin,
                             .next = edit->next ||
                                     (record->next &&
                                      (edit->by_admin || !job_state_is_waiting(record->state))) };
    if (daemon_apply(daemon, &(struct sched_event){ EVENT_EDIT, .job = &job }, err) < 0)
        return error_result(err);
    store_edit_job(daemon_store(daemon), job.id, job.needs, job.priority, job.next);
    return 0;
}

int edit_job(struct daemon *daemon, int64_t id, struct edit *edit, struct error *err)
{
    AUTO(job_record_free) struct job_record record;
    if (load_to_edit(daemon, id, edit, &record, err) < 0)
        return error_result(err);
    if (job_state_is_final(record.state))
        return error_set(err, EALREADY,
                         "it is over; `tessel retry` takes the same options, and runs it again");
    bool only_rules = edit_changes_rules(edit) && !edit->has_others;
    if ((edit_changes_rules(edit) && edit_rules_check(daemon, edit, &record, err) < 0) ||
        (!only_rules && edit_needs(daemon, edit, &record, err) < 0))
        return error_result(err);
    edit_rules_apply(daemon, edit, &record);
    return 0;
}

void edit_free(struct edit *edit)
{
    needs_free(&edit->needs);
    context_free(&edit->context);
    free(edit->name);
    rules_free(&edit->dependencies);
    awaited_free(&edit->awaited);
}

int edit_read(const struct request *request, struct edit *ret, struct error *err)
{
    const json_t *params = request->params;
    *ret = (struct edit){ .priority = INT64_MIN, .by_admin = request->caller.admin };
    if (needs_from_json(json_object_get(params, "needs"), &ret->needs, err) < 0 ||
        bookings_admit(request, &ret->needs, err) < 0 ||
        json_read_bool(params, "no_gpus", &ret->no_gpus, err) < 0 ||
        json_read_bool(params, "hold", &ret->hold, err) < 0 ||
        edit_rules_read(request, ret, err) < 0 ||
        json_read_bool(params, "next", &ret->next, err) < 0 ||
        json_read_int(params, "priority", -PRIORITY_LIMIT, PRIORITY_LIMIT, &ret->priority, err) <
            0 ||
        (ret->next && request_check_admin(request, "put a job first", err) < 0))
        return error_result(err);
    AUTO_JSON json_t *context = json_pack("{sO*}", "env", json_object_get(params, "env"));
    ret->has_env = json_is_array(json_object_get(params, "env"));
    if (context_from_json(context, &ret->context, err) < 0)
        return error_result(err);
    AUTO_JSON json_t *asked = needs_to_json(&ret->needs);
    AUTO_JSON json_t *nothing = needs_to_json(&(struct needs){ 0 });
    ret->has_others =
        !json_equal(asked, nothing) || ret->no_gpus || ret->next || ret->priority != INT64_MIN;
    bool moves = ret->needs.project != NULL;
    if (moves && projects_resolve(request, &ret->needs.project, err) < 0)
        return error_result(err);
    ret->to_default_project = moves && !ret->needs.project;
    return 0;
}
