/* Operations that change the jobs of a selection. */
#include <signal.h>

#include "daemon/requests.h"

enum { BATCH = 1000 };

struct verb {
    struct sched_event event;
    /* The states that it looks for among jobs that were not named alone, unless others are asked.
     */
    bool states[JOB_STATE_COUNT];
};

static int retry_job(struct daemon *daemon, int64_t id, struct error *err)
{
    AUTO(job_record_free) struct job_record record;
    if (!store_load_job(daemon->store, id, JOB_FULL, &record))
        return error_set(err, ENOENT, "it cannot be read");
    if (!job_state_is_final(record.state))
        return error_set(err, EALREADY, "it is %s, and only a finished job can run again",
                         job_state_name(record.state));
    if (record.spec.attached)
        return error_set(err, EALREADY, "it ran under `tessel run`; type that command again");
    struct sched_job job = {
        .id = id,
        .user = record.submitter.uid,
        .priority = record.spec.priority,
        .needs = &record.spec.needs,
        .submitted_at = record.submitted_at,
        .state = JOB_PENDING,
        .attempt = record.attempt,
    };
    return daemon_apply(daemon, &(struct sched_event){ EVENT_SUBMIT, .job = &job }, err);
}

static int act_on(struct daemon *daemon, const struct verb *verb, int64_t id, struct error *err)
{
    struct sched_event event = verb->event;
    event.id = id;
    return event.kind == EVENT_SUBMIT ? retry_job(daemon, id, err)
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
static void act_on_all(struct daemon *daemon, const struct verb *verb,
                       const struct selector *selector, const struct ids *left_out, json_t *result)
{
    for (int64_t after = 0;;) {
        AUTO(ids_free) struct ids ids = { 0 };
        store_select(daemon->store, selector, after, BATCH, &ids);
        for (size_t i = 0; i < ids.count; i++) {
            struct error why;
            after = ids.items[i];
            if (left_out && ids_have(left_out, after))
                continue;
            if (act_on(daemon, verb, after, &why) == 0)
                json_array_append_new(json_object_get(result, "changed"), json_integer(after));
            else if (!left_out || why.code == ERANGE)
                json_array_append_new(json_object_get(result, "skipped"),
                                      skipped_json(daemon, after, &why));
        }
        if (ids.count < BATCH)
            return;
    }
}

/* A job that is named alone is tried whatever its state, so that the user hears why it stays. */
static void act_on_named(struct daemon *daemon, const struct verb *verb, struct selector selector,
                         const struct ids *named, json_t *result)
{
    AUTO_FREE struct id_range *ranges = xcalloc(named->count, sizeof *ranges);
    for (size_t i = 0; i < named->count; i++)
        ranges[i] = (struct id_range){ named->items[i], named->items[i] };
    selector.ranges = ranges;
    selector.n_ranges = named->count;
    selector_merge_ranges(&selector);
    if (named->count)
        act_on_all(daemon, verb, &selector, NULL, result);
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

static int act(const struct request *request, const struct verb *verb, json_t **ret,
               struct error *err)
{
    AUTO(selector_free) struct selector selector = { 0 };
    AUTO(ids_free) struct ids named = { 0 };
    if (request_selector(request, &selector, &named, err) < 0)
        return error_result(err);
    if (selector_is_empty(&selector))
        return error_set(err, EINVAL, "no jobs are chosen; give ids, a filter or \"all\"");

    if (names_nothing(request->daemon, selector))
        return error_set(err, ENOENT, "no job matches; `tessel ls --all` lists them");

    *ret = json_pack("{s[] s[]}", "changed", "skipped");
    act_on_named(request->daemon, verb, selector, &named, *ret);
    if (!selector_has_states(&selector))
        memcpy(selector.states, verb->states, sizeof selector.states);
    act_on_all(request->daemon, verb, &selector, &named, *ret);
    return 0;
}

int request_cancel(const struct request *request, json_t **ret, struct error *err)
{
    struct verb verb = {
        { .kind = EVENT_CANCEL },
        { [JOB_PENDING] = true, [JOB_HELD] = true, [JOB_RUNNING] = true, [JOB_PAUSED] = true },
    };
    if (json_read_bool(request->params, "force", &verb.event.force, err) < 0)
        return error_result(err);
    return act(request, &verb, ret, err);
}

int request_hold(const struct request *request, json_t **ret, struct error *err)
{
    return act(request, &(struct verb){ { .kind = EVENT_HOLD }, { [JOB_PENDING] = true } }, ret,
               err);
}

int request_release(const struct request *request, json_t **ret, struct error *err)
{
    return act(request, &(struct verb){ { .kind = EVENT_RELEASE }, { [JOB_HELD] = true } }, ret,
               err);
}

int request_retry(const struct request *request, json_t **ret, struct error *err)
{
    struct verb verb = { { .kind = EVENT_SUBMIT },
                         { [JOB_FAILED] = true, [JOB_CANCELLED] = true } };
    return act(request, &verb, ret, err);
}

int request_signal(const struct request *request, json_t **ret, struct error *err)
{
    int64_t signal = 0;
    if (json_read_int(request->params, "signal", 1, NSIG - 1, &signal, err) < 0)
        return error_result(err);
    if (!signal)
        return error_set(err, EINVAL, "\"signal\" is missing");
    struct verb verb = { { EVENT_SIGNAL, .signal = (int)signal }, { [JOB_RUNNING] = true } };
    return act(request, &verb, ret, err);
}
