/* Works out what has become of an attempt, from its marks in the spool and the engine's listing.
 * Either may lag behind the other, so something that is missing counts only once it has been
 * missing for the engine's `settle` time. An uncertain submission can leave several copies of one
 * attempt there. */
#include <assert.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "backend/engine/overhead.h"
#include "backend/engine/round_view.h"
#include "backend/engine/script.h"
#include "backend/engine/spool.h"
#include "base/clock.h"

void update_set_outcome(json_t *update, const struct outcome *outcome)
{
    assert(!json_object_get(update, "outcome")); /* an attempt ends once */
    json_object_set_new(update, "outcome", outcome_to_json(outcome));
}

static void find_copies(struct attempt_view *view)
{
    const struct listing *all = &view->round->listing;
    size_t low = 0, high = all->count;
    while (low < high)
        if (strcmp(all->items[(low + high) / 2].name, view->name) < 0)
            low = (low + high) / 2 + 1;
        else
            high = (low + high) / 2;
    while (high < all->count && strcmp(all->items[high].name, view->name) == 0)
        high++;
    view->first = low < high ? all->items + low : NULL;
    view->end = low < high ? all->items + high : NULL;
}

static bool is_withdrawn(const struct attempt_view *view, const char *id)
{
    return strcmp(id, view->spool.withdrawn) == 0;
}

/* Chooses the copy that made the claim, or a successor, or else the first that still might. */
static void choose_copy(struct attempt_view *view)
{
    const char *claimant = view->spool.claimant;
    bool known = *claimant && strcmp(claimant, "unknown") != 0;
    for (const struct listed_job *it = view->first; it != view->end; it++) {
        if (!known && it->state == LISTED_ENDED && is_withdrawn(view, it->id))
            continue;
        if (known ? strcmp(it->id, claimant) == 0
                  : !view->listed || it->is_successor ||
                        (!view->listed->is_successor && view->listed->state == LISTED_ENDED &&
                         it->state != LISTED_ENDED))
            view->listed = it;
    }
}

/* Cancels all copies but `kept`, and returns whether there was any. It uses only ids that this poll
 * gave, since engines reuse them. */
static bool cancel_copies(const struct attempt_view *view, const struct listed_job *kept)
{
    size_t before = view->round->to_cancel.count;
    for (const struct listed_job *it = view->first; it != view->end; it++)
        if (it != kept && (it->state != LISTED_ENDED || it->needs_removal) &&
            strcmp(it->id, "0") != 0)
            strv_add(&view->round->to_cancel, it->id);
    return view->round->to_cancel.count > before;
}

bool has_been_unsure(const struct attempt_view *view, int settles)
{
    int64_t since = json_get_int(view->attempt, "unsure_since"), now = clock_wall_ms();
    json_object_set_new(view->update, "unsure_since", json_integer(since ?: now));
    return since && now - since >=
                        settles * json_get_scaled(view->round->session.engine, "settle", SECOND_MS);
}

static bool has_settled(const struct attempt_view *view)
{
    return has_been_unsure(view, 1);
}

bool has_started(const struct attempt_view *view)
{
    return json_get_bool(view->attempt, "started") || json_object_get(view->update, "started_at");
}

static void report_state(const struct attempt_view *view)
{
    const struct listed_job *listed = view->listed;
    enum job_state state = has_started(view)
                               ? listed->state == LISTED_SUSPENDED ? JOB_PAUSED : JOB_RUNNING
                           : listed->state == LISTED_HELD ? JOB_HELD
                                                          : JOB_PENDING;
    const char *said = listed->state == LISTED_RUNNING ? "it is starting" : listed->text;
    AUTO_FREE char *text = xstrdup(state != JOB_RUNNING && said ? said : "");
    for (size_t end = strlen(text); end && strchr("; .", text[end - 1]);)
        text[--end] = '\0';
    if (!json_member_is(view->attempt, "state", job_state_name(state)) ||
        !json_member_is(view->attempt, "text", text))
        json_object_update_new(view->update, json_pack("{ss so}", "state", job_state_name(state),
                                                       "text", json_from_text(text)));
    if (json_get_int(view->attempt, "unsure_since") &&
        !json_object_get(view->update, "unsure_since"))
        json_object_set_new(view->update, "unsure_since", json_integer(0));
}

static void set_cause(const struct attempt_view *view, enum reason_code cause,
                      struct outcome *outcome)
{
    const char *text = view->listed && view->listed->text ? view->listed->text : "";
    const char *what = cause == REASON_TIME_LIMIT      ? "reached its time limit"
                       : cause == REASON_OUT_OF_MEMORY ? "ran out of memory"
                       : cause == REASON_CANCELLED     ? "cancelled"
                       : has_started(view)             ? "was stopped"
                                                       : "could not be started";
    if (cause == REASON_CANCELLED && json_get_bool(view->attempt, "stopping"))
        reason_set(&outcome->reason, cause, "cancelled %s",
                   has_started(view) ? "while it ran" : "before it started");
    else
        reason_set(&outcome->reason,
                   cause == REASON_LOST && !has_started(view) ? REASON_START_FAILED : cause,
                   "%s on %s%s%.300s%s", what, view->engine, *text ? " (" : "", text,
                   *text ? ")" : "");
}

/* For a job that the engine has ended or forgotten, and whose script left no status. Returns false
 * if it is too early to say. */
static bool explain_missing_status(const struct attempt_view *view, struct outcome *outcome)
{
    const struct listed_job *listed = view->listed;
    bool by_script = !view->round->driver->fetch_log;
    AUTO_STRBUF struct strbuf said = { 0 };
    if (((by_script || !listed) && !has_settled(view)) ||
        (by_script && !has_started(view) && view->folder >= 0 && !spool_revoke(view->folder)))
        return false;
    spool_last_log_line(view->folder, &said);
    if (listed && has_started(view) && listed->exit_code >= 0)
        outcome->exit_code = listed->exit_code;
    else if (listed && by_script && !has_started(view) && view->folder >= 0)
        reason_set(&outcome->reason, REASON_START_FAILED,
                   "%s could not run its script%s%s; the engine's `spool` must be a folder that "
                   "its machines see too",
                   view->engine, said.length ? ": " : "", strbuf_text(&said));
    else if (!listed && !by_script)
        reason_set(&outcome->reason, REASON_CANCELLED, "cancelled on %s, where its Job was deleted",
                   view->engine);
    else
        reason_set(&outcome->reason, REASON_LOST, "%s %s, and it left no exit status",
                   listed ? "ended on" : "is no longer known to", view->engine);
    return true;
}

static void conclude(const struct attempt_view *view)
{
    const struct listed_job *listed = view->listed;
    struct outcome outcome = view->spool.outcome;
    enum reason_code cause = view->spool.late                    ? REASON_TIME_LIMIT
                             : spool_is_conclusive(&view->spool) ? REASON_NONE
                             : listed                            ? listed->cause
                                                                 : REASON_NONE;
    bool cut_short =
        view->spool.ended ? !spool_is_conclusive(&view->spool) : !listed || listed->exit_code < 0;
    if (!cause && cut_short && json_get_bool(view->attempt, "stopping"))
        cause = REASON_CANCELLED;
    if (!view->spool.ended && listed && view->round->driver->fetch_log) {
        if (cause == REASON_TIME_LIMIT && !has_started(view))
            cause = REASON_START_FAILED;
        outcome.exit_code = listed->exit_code;
        outcome.ended_at = listed->ended_at;
    }
    if (cause && !has_started(view) && !view->round->driver->fetch_log && view->folder >= 0 &&
        !spool_revoke(view->folder))
        return; /* it has just started */
    if (cause)
        set_cause(view, cause, &outcome);
    if ((cause || view->spool.ended || explain_missing_status(view, &outcome)) &&
        follow_log(view, true))
        update_set_outcome(view->update, &outcome);
}

/* Whether the engine has ended its run, to hold it or to start it anew. A start that is only now
 * being learnt may have come after the poll. */
static bool was_requeued(const struct attempt_view *view)
{
    const struct listed_job *listed = view->listed;
    if (spool_is_conclusive(&view->spool))
        return false;
    if (view->spool.again || !listed)
        return view->spool.again;
    AUTO_FREE char *first = listed->gated ? spool_get(view->folder, "first") : NULL;
    if (first) /* that may have run between two polls */
        return strcmp(listed->pod, first) != 0;
    if (*view->spool.pod)
        return listed->pod ? strcmp(listed->pod, view->spool.pod) != 0
                           : listed->state != LISTED_ENDED;
    return json_get_bool(view->attempt, "started") &&
           (listed->state == LISTED_HELD || (listed->state == LISTED_WAITING && has_settled(view)));
}

static void end_requeued(const struct attempt_view *view)
{
    const struct listed_job *listed = view->listed;
    struct outcome outcome = OUTCOME_UNKNOWN;
    if (json_get_bool(view->attempt, "stopping"))
        set_cause(view, REASON_CANCELLED, &outcome);
    else if (listed && listed->state == LISTED_HELD)
        reason_set(&outcome.reason, REASON_LOST, "was held on %s (%.300s), which ended its run",
                   view->engine, listed->text ?: "no reason is given");
    else
        reason_set(&outcome.reason, REASON_LOST,
                   "was restarted on %s, which ended its run; an attempt runs only once",
                   view->engine);
    note_log_is_gone(view, "its pod was deleted");
    cancel_copies(view, NULL);
    update_set_outcome(view->update, &outcome);
}

/* For an attempt whose outcome is stored: removes its copies and marks. The copy that ran gets time
 * to exit by itself, or the engine would record it as killed. */
static void clean_up(const struct attempt_view *view)
{
    const struct listed_job *ending =
        view->spool.ended && view->listed && !view->listed->needs_removal &&
                view->listed->state != LISTED_ENDED && !has_settled(view)
            ? view->listed
            : NULL;
    unlinkat(view->folder, ENVIRONMENT_FILE, 0); /* whether or not the engine answers */
    /* The store does not know of such a folder, so nothing else would remove it. */
    bool never_ran = !has_started(view) && !*view->spool.pod && spool_revoke(view->folder);
    bool may_yet_appear = view->spool.tried && !*view->spool.id && !view->first;
    if (cancel_copies(view, ending) || ending || (view->spool.tried && !view->round->polled) ||
        (may_yet_appear && !has_settled(view)))
        return;
    spool_tidy(view->folder);
    if (never_ran)
        spool_remove(view->round->spool, view->name, view->folder);
    json_object_set_new(view->update, "cleared", json_true());
}

/* Tries to keep the job from starting. Returns whether it has not run, and never will. */
static bool stop_unstarted(const struct attempt_view *view, bool is_known)
{
    if (!is_known && !view->spool.tried)
        return true;
    return !view->round->driver->fetch_log && !has_started(view) && spool_revoke(view->folder);
}

/* Returns whether the engine is known to have had it. */
static bool report_id_and_start(const struct attempt_view *view)
{
    const struct listed_job *listed = view->listed;
    const char *id = listed ? listed->id : *view->spool.id ? view->spool.id : NULL;
    int64_t started_at = view->spool.started_at ?: listed ? listed->started_at : 0;
    if (id &&
        (listed ? !json_member_is(view->attempt, "id", id) : !json_object_get(view->attempt, "id")))
        json_object_set_new(view->update, "id", json_from_text(id));
    if (started_at && !json_get_bool(view->attempt, "started"))
        json_object_set_new(view->update, "started_at", json_integer(started_at));
    if (listed && listed->started_at && !*view->spool.pod)
        spool_set(view->folder, "pod", listed->pod ?: "unknown");
    const char *stored = json_get_string(view->attempt, "id");
    return id || (stored && !is_withdrawn(view, stored)) || has_started(view) ||
           view->spool.has_uid;
}

/* Whether its submission was cut short between the Job and its Secrets. */
static bool may_lack_secrets(const struct attempt_view *view)
{
    const struct listed_job *listed = view->listed;
    return view->round->driver->send_secrets && listed && listed->state <= LISTED_HELD &&
           !*view->spool.id && !json_object_get(view->attempt, "id");
}

static void release_pod(const struct attempt_view *view)
{
    if (!spool_set(view->folder, "first", view->listed->pod)) {
        round_spool_error(view->round, &view->round->trouble);
        return;
    }
    strv_add(&view->round->to_release, view->listed->pod_name);
    json_array_append(view->round->releasing, view->update);
}

/* Replaces a job that could not start. Returns false if that was done before, and the pod that
 * was then released has gone. */
static bool send_successor(const struct attempt_view *view)
{
    struct round *round = view->round;
    AUTO_FREE char *first = spool_get(view->folder, "first");
    if (first && strcmp(first, view->listed->pod) != 0)
        return false;
    unlinkat(view->folder, "first", 0);
    unlinkat(view->folder, "pod", 0);
    identity_return();
    struct error err;
    int result = round->driver->send_successor(&round->session, view->listed->successor, &err);
    round_act_as_folder_owner(round);
    if (result == -EINVAL) {
        struct outcome outcome = OUTCOME_UNKNOWN;
        reason_set(&outcome.reason, REASON_START_FAILED, "could not start on %s: %.400s",
                   view->engine, err.text);
        update_set_outcome(view->update, &outcome);
    } else if (result < 0) {
        round->trouble = err;
    }
    return true;
}

/* Deleting a pod takes its log too, so one with a relay is asked to stop. Returns false once that
 * has had its time. */
static bool stop_gently(const struct attempt_view *view)
{
    const struct listed_job *listed = view->listed;
    if (listed->state != LISTED_RUNNING || listed->relay != RELAY_THERE)
        return false;
    AUTO_FREE char *asked = spool_get(view->folder, "stopped");
    AUTO_FREE char *now = xasprintf("%" PRId64, clock_wall_ms());
    /* A kubelet may take a minute to show a pod its annotations. */
    if (asked ? clock_wall_ms() - strtoll(asked, NULL, 10) > listed->grace_ms + 2 * MINUTE_MS
              : !spool_set(view->folder, "stopped", now))
        return false;
    strv_add(&view->round->to_stop, listed->pod_name);
    return true;
}

static bool may_be_trying(const struct attempt_view *view)
{
    const struct driver *driver = view->round->driver;
    return driver->may_be_trying &&
           driver->may_be_trying(json_get_string(view->attempt, "text") ?: "",
                                 view->listed->text ?: "");
}

static bool cannot_start(const struct attempt_view *view)
{
    enum hindrance hindrance = view->listed && !has_started(view) ? view->listed->hindrance : 0;
    return hindrance == HINDERED_FOR_GOOD ||
           (hindrance == HINDERED && has_been_unsure(view, HINDERED_SETTLES) &&
            !may_be_trying(view));
}

static void end_unstarted(const struct attempt_view *view, enum reason_code cause)
{
    struct outcome outcome = OUTCOME_UNKNOWN;
    set_cause(view, cause, &outcome);
    update_set_outcome(view->update, &outcome);
}

static void examine(const struct attempt_view *view)
{
    const struct listed_job *listed = view->listed;
    bool stopping = json_get_bool(view->attempt, "stopping");
    if (!stopping && may_lack_secrets(view)) {
        if (!view->spool.has_uid && listed->uid)
            spool_set(view->folder, "uid", listed->uid);
        view->round->lacks_secrets = true;
        json_object_set_new(view->update, "fresh", json_true());
        return;
    }
    bool is_known = report_id_and_start(view);
    if (was_requeued(view)) {
        end_requeued(view);
        return;
    }
    if (!stopping && overhead_note_withdrawal(view)) {
        json_object_set_new(view->update, "fresh", json_true());
        return;
    }
    if (!stopping && listed && listed->gated)
        release_pod(view);
    bool ends_it = stopping && listed && listed->state != LISTED_ENDED &&
                   !spool_is_conclusive(&view->spool) && !stop_gently(view);
    if (ends_it)
        follow_log(view, false); /* the log is deleted with the pod */
    if (stopping || *view->spool.claimant)
        cancel_copies(view, ends_it ? NULL : listed);

    if (stopping && stop_unstarted(view, is_known)) {
        end_unstarted(view, REASON_CANCELLED);
    } else if (!stopping && overhead_withdraw(view)) {
        report_state(view);
    } else if (!stopping && cannot_start(view) &&
               (view->round->driver->fetch_log || spool_revoke(view->folder))) {
        cancel_copies(view, NULL);
        end_unstarted(view, REASON_START_FAILED);
    } else if (listed && listed->state != LISTED_ENDED && !spool_is_conclusive(&view->spool)) {
        report_state(view);
        follow_log(view, false);
    } else if (spool_is_conclusive(&view->spool) ||
               (view->round->polled && (is_known || stopping || view->spool.revoked))) {
        conclude(view);
    } else if (!is_known && (!view->spool.tried || (view->round->polled && has_settled(view)))) {
        json_object_set_new(view->update, "fresh", json_true());
    }
}

void round_follow(struct round *round, const json_t *attempt, json_t *update)
{
    struct attempt_view view = { round,
                                 attempt,
                                 update,
                                 json_get_string(attempt, "name"),
                                 json_get_string(round->session.engine, "name"),
                                 .folder = -1,
                                 .spool.outcome = OUTCOME_UNKNOWN };
    bool over = json_get_bool(attempt, "over");
    find_copies(&view);
    /* Skip the spool for a job that only waits: there may be thousands, and it may be slow. */
    bool only_waits = view.first && view.end - view.first == 1 &&
                      view.first->state <= LISTED_HELD && !view.first->gated &&
                      !view.first->hindrance && !view.first->may_be_too_long && !over &&
                      json_object_get(attempt, "id") && !json_get_bool(attempt, "stopping") &&
                      !json_get_bool(attempt, "started");
    round_act_as_folder_owner(round);
    if (!only_waits) {
        view.folder = round_open_folder(round, view.name);
        view.spool = spool_read(view.folder);
    }
    choose_copy(&view);
    if (over) {
        clean_up(&view);
    } else if (!view.listed || !view.listed->successor) {
        examine(&view);
    } else if (json_get_bool(attempt, "stopping") || !send_successor(&view)) {
        view.listed = NULL;
        examine(&view);
    }
    drop_fd(&view.folder);
    identity_return();
}
