/* Operations that change the jobs of a selection, some at a time. */
#include <inttypes.h>
#include <signal.h>

#include "daemon/core/outage.h"
#include "daemon/core/slices.h"
#include "daemon/requests/requests.h"
#include "daemon/services/bookings/bookings.h"
#include "daemon/services/erasure.h"

enum { JOBS_AT_ONCE = 32 };

/* EVENT_SUBMIT stands for a retry. */
struct verb {
    struct sched_event event;
    /* The states that it looks for among jobs that were not named alone, unless others are asked.
     */
    bool states[JOB_STATE_COUNT];
};

#define UNFINISHED                                                                                 \
    {                                                                                              \
        [JOB_PENDING] = true, [JOB_HELD] = true, [JOB_RUNNING] = true, [JOB_PAUSED] = true         \
    }

/* Each phase is one scan. */
enum phase {
    FIND_ANY,  /* a mistyped name must not look like success, though "whatever is held" may be
                  nothing */
    FIND_OWN,  /* nor must a name that only others' jobs have */
    ACT_NAMED, /* a job that is named alone is tried in any state, so that the user hears why it
                  stays */
    ACT_REST,
    FINISHED
};

struct act {
    struct daemon *daemon;
    struct verb verb;
    struct edit edit;
    struct selector selector;
    struct ids named;
    struct id_range *named_ranges;
    size_t n_named_ranges;
    enum phase phase;
    struct scan scan;
    struct strbuf changed, skipped;
    struct strv warnings;
    int64_t last_changed;
    struct ids suspended; /* users */
};

static void act_free(void *state)
{
    struct act *act = state;
    for (size_t i = 0; i < act->suspended.count; i++)
        account_suspend(act->daemon, act->suspended.items[i], false);
    edit_free(&act->edit);
    selector_free(&act->selector);
    ids_free(&act->named);
    free(act->named_ranges);
    scan_free(&act->scan);
    strbuf_free(&act->changed);
    strbuf_free(&act->skipped);
    strv_free(&act->warnings);
    ids_free(&act->suspended);
    free(act);
}

/* `noted` is false for a cancel that an outage would forget. A running job's shim does not. */
static int act_on(const struct request *request, struct act *act, int64_t id, bool noted,
                  struct error *err)
{
    struct daemon *daemon = request->daemon;
    struct sched_event event = act->verb.event;
    if (!noted && sched_needs(daemon_sched(daemon), id) && !sched_grant(daemon_sched(daemon), id))
        return error_set(err, ERANGE, "the daemon %s", daemon_outage(daemon)->text);
    if (event.kind == EVENT_SUBMIT)
        return retry_job(request, id, &act->edit, err);
    if (event.kind == EVENT_REQUEUE)
        return requeue_job(request, id, &act->edit, err);
    if (event.kind == EVENT_EDIT)
        return edit_job(daemon, id, &act->edit, err);
    event.id = id;
    if (daemon_apply(daemon, &event, err) < 0)
        return error_result(err);
    if (event.kind == EVENT_CANCEL && !act->selector.own &&
        store_job_owner(daemon_store(daemon), id) != request->caller.uid)
        store_set_canceller(daemon_store(daemon), id, request->caller.uid);
    return 0;
}

static json_t *skipped_json(const struct daemon *daemon, int64_t id, struct error *why)
{
    AUTO(job_record_free) struct job_record job;
    store_load_job(daemon_store(daemon), id, JOB_BRIEF, &job);
    if (why->code == ENOENT)
        error_format(why, ENOENT, "it is already %s",
                     job.state == JOB_FAILED ? "over, having failed" : job_state_name(job.state));
    return json_pack("{sI ss so}", "id", (json_int_t)id, "state", job_state_name(job.state), "text",
                     json_from_text(why->text));
}

static bool edits(const struct verb *verb)
{
    enum sched_event_kind kind = verb->event.kind;
    return kind == EVENT_SUBMIT || kind == EVENT_EDIT || kind == EVENT_REQUEUE;
}

static void act_on_some(const struct request *request, struct act *act, const struct ids *ids)
{
    bool noted = !daemon_outage(act->daemon) || act->verb.event.kind != EVENT_CANCEL ||
                 outage_note_cancels(ids);
    for (const int64_t *id = ids->items; id != ids->items + ids->count; id++) {
        struct error why;
        if (act->phase == ACT_REST && ids_have(&act->named, *id))
            continue;
        if (act_on(request, act, *id, noted, &why) == 0) {
            act->last_changed = *id;
            if (edits(&act->verb) && !act->warnings.count)
                bookings_warn_of_cut(act->daemon, *id, &act->warnings);
            strbuf_separate(&act->changed, ",");
            strbuf_printf(&act->changed, "%" PRId64, *id);
        } else if (act->phase == ACT_NAMED || why.code == ERANGE || why.code == EINVAL) {
            strbuf_separate(&act->skipped, ",");
            result_add(&act->skipped, skipped_json(act->daemon, *id, &why));
        }
    }
}

/* Borrows from the act's. */
static struct selector selector_of_phase(const struct act *act)
{
    struct selector selector = act->selector;
    if (act->phase <= FIND_OWN) {
        memset(selector.states, 0, sizeof selector.states);
        selector.all = false;
        selector.own &= act->phase == FIND_OWN;
    } else if (act->phase == ACT_NAMED) {
        selector.ranges = act->named_ranges;
        selector.n_ranges = act->n_named_ranges;
    } else if (!selector_has_states(&selector)) {
        memcpy(selector.states, act->verb.states, sizeof selector.states);
    }
    return selector;
}

static void write_result(struct act *act, struct strbuf *result)
{
    strbuf_printf(result, "{\"changed\":[%s],\"skipped\":[%s]", strbuf_text(&act->changed),
                  strbuf_text(&act->skipped));
    int64_t takers = act->edit.env_takers;
    if (takers)
        strv_add_owned(&act->warnings,
                       xasprintf("%" PRId64 " job%s had ended over %s ago, when an environment is "
                                 "erased, and so take%s this shell's",
                                 takers, plural(takers),
                                 format_span(erasure_age_ms(act->daemon)).text,
                                 takers == 1 ? "s" : ""));
    if (act->warnings.count || act->verb.event.kind == EVENT_SUBMIT || act->edit.requeues) {
        strbuf_puts(result, ",\"warnings\":");
        result_add(result, json_from_strv(&act->warnings));
    }
    strbuf_puts(result, "}");
}

static int do_step(const struct request *request, struct act *act, struct strbuf *result,
                   struct error *err)
{
    struct selector selector = selector_of_phase(act);
    AUTO(ids_free) struct ids ids = { 0 };
    bool finds = act->phase <= FIND_OWN;
    bool needless =
        finds ? selector_is_empty(&selector) : act->phase == ACT_NAMED && !act->named.count;
    bool more = !needless && store_scan(daemon_store(act->daemon), &selector, &act->scan,
                                        finds ? 1 : JOBS_AT_ONCE, &ids);
    if (!finds)
        act_on_some(request, act, &ids);
    if (more && !(finds && ids.count))
        return WORK_REMAINS;
    if (act->phase == FIND_ANY && !needless && !ids.count)
        return error_set(err, ENOENT, "no job matches; `tessel ls --all` lists them");
    if (act->phase == FIND_OWN && !needless && !ids.count)
        return error_set(err, EPERM, "only other users' jobs match%s",
                         request->caller.admin ? "; name them by id or with --user"
                                               : "; ask their owners or an administrator");
    act->scan.after = act->scan.skips_from = 0;
    if (++act->phase != FINISHED)
        return WORK_REMAINS;
    write_result(act, result);
    return 0;
}

/* Signals all go in one turn, since they alone must not be sent twice. Few jobs can be running. */
static int act_step(const struct request *request, void *state, struct strbuf *result,
                    struct error *err)
{
    struct act *act = state;
    int status;
    do
        status = do_step(request, act, result, err);
    while (status == WORK_REMAINS && act->verb.event.kind == EVENT_SIGNAL && act->last_changed);
    return status;
}

/* Suspends the owner, or jobs would start that a later slice is to stop, to change, or to put
 * others before. */
static void pause_act(const struct request *request, void *state)
{
    struct act *act = state;
    awaited_free(&act->edit.awaited);
    if (!act->last_changed)
        return;
    int64_t uid = store_job_owner(daemon_store(request->daemon), act->last_changed);
    if (ids_have(&act->suspended, uid))
        return;
    APPEND(act->suspended.items, act->suspended.count) = uid;
    ids_sort(&act->suspended);
    account_suspend(act->daemon, uid, true);
}

/* An administrator reaches other users' jobs only by naming the jobs or the user. */
static int read_selection(const struct request *request, struct act *act, struct error *err)
{
    struct selector *selector = &act->selector;
    if (request_selector(request, selector, &act->named, err) < 0)
        return error_result(err);
    if (selector_is_empty(selector))
        return error_set(err, EINVAL, "no jobs are chosen; give ids, a filter or \"all\"");
    act->named_ranges = xcalloc(act->named.count, sizeof *act->named_ranges);
    for (size_t i = 0; i < act->named.count; i++) {
        if (!i || act->named.items[i] != act->named.items[i - 1])
            act->named_ranges[act->n_named_ranges++] =
                (struct id_range){ act->named.items[i], act->named.items[i] };
        if (request_check_owner(request, act->named.items[i], err) < 0)
            return error_result(err);
    }
    selector->own |= !request->caller.admin || !(selector->n_ranges || selector->user);
    return 0;
}

static int begin(const struct request *request, struct verb verb, json_t **ret, struct error *err)
{
    (void)ret;
    static const struct sliced_work work = { act_step, pause_act, act_free };
    struct act *act = xmalloc(sizeof *act);
    *act = (struct act){ request->daemon, verb,
                         .scan = store_begin_scan(daemon_store(request->daemon), 0) };
    if ((edits(&verb) && edit_read(request, &act->edit, err) < 0) ||
        read_selection(request, act, err) < 0) {
        act_free(act);
        return error_result(err);
    }
    act->edit.requeues = verb.event.kind == EVENT_REQUEUE;
    act->edit.chosen = &act->selector;
    return request_in_slices(request, &work, act);
}

static int request_cancel(const struct request *request, json_t **ret, struct error *err)
{
    struct verb verb = { { .kind = EVENT_CANCEL }, UNFINISHED };
    return json_read_bool(request->params, "force", &verb.event.force, err)
               ?: begin(request, verb, ret, err);
}

static int request_hold(const struct request *request, json_t **ret, struct error *err)
{
    return begin(request, (struct verb){ { .kind = EVENT_HOLD }, { [JOB_PENDING] = true } }, ret,
                 err);
}

static int request_release(const struct request *request, json_t **ret, struct error *err)
{
    return begin(request, (struct verb){ { .kind = EVENT_RELEASE }, { [JOB_HELD] = true } }, ret,
                 err);
}

static int request_signal(const struct request *request, json_t **ret, struct error *err)
{
    int64_t signal = 0;
    if (json_read_int(request->params, "signal", 1, NSIG - 1, &signal, err) < 0)
        return error_result(err);
    if (!signal)
        return error_set(err, EINVAL, "\"signal\" is missing");
    AUTO_FREE char *to = NULL;
    if (json_read_text(request->params, "to", NAME_MAX_BYTES, &to, err) < 0 ||
        signal_target_parse(to) == SIGNAL_TARGET_COUNT)
        return error_set(err, EINVAL, "\"to\" must be all, first or steps");
    struct verb verb = { { EVENT_SIGNAL, .signal = (int)signal, .target = signal_target_parse(to) },
                         { [JOB_RUNNING] = true, [JOB_PAUSED] = true } };
    return begin(request, verb, ret, err);
}

static int request_retry(const struct request *request, json_t **ret, struct error *err)
{
    struct verb verb = { { .kind = EVENT_SUBMIT },
                         { [JOB_FAILED] = true, [JOB_CANCELLED] = true } };
    return begin(request, verb, ret, err);
}

static int request_requeue(const struct request *request, json_t **ret, struct error *err)
{
    struct verb verb = { { .kind = EVENT_REQUEUE }, { [JOB_RUNNING] = true, [JOB_PAUSED] = true } };
    return begin(request, verb, ret, err);
}

static int request_edit(const struct request *request, json_t **ret, struct error *err)
{
    return begin(request, (struct verb){ { .kind = EVENT_EDIT }, UNFINISHED }, ret, err);
}

const struct service act_service = {
    .name = "act",
    .operations = OPERATIONS(
        { "cancel", request_cancel, .params = { "select", "force" }, .in_outage = true },
        { "hold", request_hold, .params = { "select" } },
        { "release", request_release, .params = { "select" } },
        { "retry", request_retry, .params = { "select", "needs", "no_gpus", "priority", "env" } },
        { "requeue", request_requeue, .params = { "select", "hold", "env" } },
        { "signal", request_signal, .params = { "select", "signal", "to" }, .in_outage = true },
        { "edit", request_edit,
          .params = { "select", "needs", "no_gpus", "priority", "next", "name", "begin_at",
                      "max_running", "dependencies" } }),
};
