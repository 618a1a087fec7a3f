/* What has become of an attempt, by the spool and by the engine's list. Either may lag behind the
 * other, so what is only missing counts once it has been so for the engine's `settle`. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "engine/round.h"
#include "engine/script.h"
#include "engine/spool.h"

enum { LOG_FETCHES_MAX = 20 }; /* in a round, of jobs that still run */

struct inquest {
    struct round *round;
    const json_t *attempt;
    json_t *news;
    const char *name, *engine;
    const struct sighting *first, *end; /* the engine's copies of it */
    const struct sighting *seen;        /* the one that counts, or NULL */
    int folder;
    struct spool_news spool;
};

void news_end(json_t *news, const struct outcome *outcome)
{
    json_object_set_new(news, "outcome", outcome_to_json(outcome));
}

static void find_copies(struct inquest *inquest)
{
    const struct sightings *all = &inquest->round->sightings;
    size_t low = 0, high = all->count;
    while (low < high)
        if (strcmp(all->items[(low + high) / 2].name, inquest->name) < 0)
            low = (low + high) / 2 + 1;
        else
            high = (low + high) / 2;
    while (high < all->count && strcmp(all->items[high].name, inquest->name) == 0)
        high++;
    inquest->first = low < high ? all->items + low : NULL;
    inquest->end = low < high ? all->items + high : NULL;
}

/* The one that has claimed it, or else the first that still might. */
static void choose_copy(struct inquest *inquest)
{
    const char *claimant = inquest->spool.claimant;
    bool known = *claimant && strcmp(claimant, "unknown") != 0;
    for (const struct sighting *it = inquest->first; it != inquest->end; it++)
        if (known
                ? strcmp(it->id, claimant) == 0
                : !inquest->seen || (inquest->seen->sight == SIGHT_OVER && it->sight != SIGHT_OVER))
            inquest->seen = it;
}

/* Only by an id that this very poll gave for the name, as ids are used again. Returns whether there
 * was any. */
static bool doom_copies(const struct inquest *inquest, const struct sighting *spared)
{
    size_t before = inquest->round->doomed.count;
    for (const struct sighting *it = inquest->first; it != inquest->end; it++)
        if (it != spared && (it->sight != SIGHT_OVER || it->lingers) && strcmp(it->id, "0") != 0)
            strv_add(&inquest->round->doomed, it->id);
    return inquest->round->doomed.count > before;
}

/* Whether an earlier round was unsure too, long enough ago. */
static bool has_settled(const struct inquest *inquest)
{
    int64_t since = json_get_int(inquest->attempt, "unsure_since"), now = clock_wall_ms();
    json_object_set_new(inquest->news, "unsure_since", json_integer(since ?: now));
    return since &&
           now - since >= json_get_scaled(inquest->round->session.engine, "settle", SECOND_MS);
}

static bool has_started(const struct inquest *inquest)
{
    return json_get_bool(inquest->attempt, "started") ||
           json_object_get(inquest->news, "started_at");
}

/* Each round starts at another job, as a node keeps only the end of a long log. */
static bool has_log_turn(struct round *round)
{
    return round->log_turn++ % MAX(round->n_running, 1) < LOG_FETCHES_MAX;
}

/* Returns whether the log is whole, as far as it can be. */
static bool fetch_log(const struct inquest *inquest, bool is_last)
{
    struct round *round = inquest->round;
    if (!round->driver->fetch_log || !has_started(inquest) || (!is_last && !has_log_turn(round)))
        return true;
    AUTO_FREE char *cursor = spool_get(inquest->folder, "cursor");
    AUTO_STRBUF struct strbuf text = { 0 };
    struct error err;
    identity_return();
    bool fetched =
        round->driver->fetch_log(&round->session, inquest->name, &cursor, &text, &err) == 0;
    round_borrow(round);
    if (!fetched && (!is_last || !has_settled(inquest)))
        return false;
    if (!fetched)
        strbuf_printf(&text, "[tessel: the rest of the log could not be fetched: %s]\n", err.text);
    if (text.length && spool_write(inquest->folder, REMOTE_LOG_FILE, &text, O_APPEND, 0600) &&
        cursor)
        spool_set(inquest->folder, "cursor", cursor);
    return true;
}

static void tell_state(const struct inquest *inquest)
{
    const struct sighting *seen = inquest->seen;
    enum job_state state = has_started(inquest)
                               ? seen->sight == SIGHT_SUSPENDED ? JOB_PAUSED : JOB_RUNNING
                           : seen->sight == SIGHT_HELD ? JOB_HELD
                                                       : JOB_PENDING;
    const char *said = seen->sight == SIGHT_RUNNING ? "it is starting" : seen->text;
    AUTO_FREE char *text = xstrdup(state != JOB_RUNNING && said ? said : "");
    for (size_t end = strlen(text); end && strchr("; .", text[end - 1]);)
        text[--end] = '\0';
    if (!json_member_is(inquest->attempt, "state", job_state_name(state)) ||
        !json_member_is(inquest->attempt, "text", text))
        json_object_update_new(inquest->news, json_pack("{ss so}", "state", job_state_name(state),
                                                        "text", json_from_text(text)));
    if (json_get_int(inquest->attempt, "unsure_since") &&
        !json_object_get(inquest->news, "unsure_since"))
        json_object_set_new(inquest->news, "unsure_since", json_integer(0));
}

static void give_verdict(const struct inquest *inquest, enum reason_code verdict,
                         struct outcome *outcome)
{
    const char *text = inquest->seen && inquest->seen->text ? inquest->seen->text : "";
    const char *what = verdict == REASON_TIME_LIMIT      ? "reached its time limit"
                       : verdict == REASON_OUT_OF_MEMORY ? "ran out of memory"
                       : verdict == REASON_CANCELLED     ? "cancelled"
                       : has_started(inquest)            ? "was stopped"
                                                         : "could not be started";
    if (verdict == REASON_CANCELLED && json_get_bool(inquest->attempt, "stopping"))
        reason_set(&outcome->reason, verdict, "cancelled %s",
                   has_started(inquest) ? "while it ran" : "before it started");
    else
        reason_set(&outcome->reason,
                   verdict == REASON_LOST && !has_started(inquest) ? REASON_START_FAILED : verdict,
                   "%s on %s%s%.300s%s", what, inquest->engine, *text ? " (" : "", text,
                   *text ? ")" : "");
}

/* The engine is done with it, or has forgotten it, and its script has left no status. */
static bool explain_silence(const struct inquest *inquest, struct outcome *outcome)
{
    const struct sighting *seen = inquest->seen;
    bool by_script = !inquest->round->driver->fetch_log;
    AUTO_STRBUF struct strbuf said = { 0 };
    if (((by_script || !seen) && !has_settled(inquest)) ||
        (by_script && !has_started(inquest) && inquest->folder >= 0 &&
         !spool_revoke(inquest->folder)))
        return false;
    spool_last_words(inquest->folder, &said);
    if (seen && has_started(inquest) && seen->exit_code >= 0)
        outcome->exit_code = seen->exit_code;
    else if (seen && by_script && !has_started(inquest) && inquest->folder >= 0)
        reason_set(&outcome->reason, REASON_START_FAILED,
                   "%s could not run its script%s%s; the engine's `spool` must be a folder that "
                   "its machines see too",
                   inquest->engine, said.length ? ": " : "", strbuf_text(&said));
    else if (!seen && !by_script)
        reason_set(&outcome->reason, REASON_CANCELLED, "cancelled on %s, where its Job was deleted",
                   inquest->engine);
    else
        reason_set(&outcome->reason, REASON_LOST, "%s %s, and it left no exit status",
                   seen ? "ended on" : "is no longer known to", inquest->engine);
    return true;
}

static void conclude(const struct inquest *inquest)
{
    const struct sighting *seen = inquest->seen;
    struct outcome outcome = inquest->spool.outcome;
    enum reason_code verdict = inquest->spool.late                    ? REASON_TIME_LIMIT
                               : spool_is_conclusive(&inquest->spool) ? REASON_NONE
                               : seen                                 ? seen->verdict
                                                                      : REASON_NONE;
    bool cut_short =
        inquest->spool.ended ? !spool_is_conclusive(&inquest->spool) : !seen || seen->exit_code < 0;
    if (!verdict && cut_short && json_get_bool(inquest->attempt, "stopping"))
        verdict = REASON_CANCELLED;
    if (!inquest->spool.ended && seen && inquest->round->driver->fetch_log) {
        outcome.exit_code = seen->exit_code;
        outcome.ended_at = seen->ended_at;
    }
    if (verdict && !has_started(inquest) && !inquest->round->driver->fetch_log &&
        inquest->folder >= 0 && !spool_revoke(inquest->folder))
        return; /* it has just started */
    if (verdict)
        give_verdict(inquest, verdict, &outcome);
    if ((verdict || inquest->spool.ended || explain_silence(inquest, &outcome)) &&
        (!seen || fetch_log(inquest, true)))
        news_end(inquest->news, &outcome);
}

/* Whether the engine has ended its run, to hold it or to start it anew. A start that is only now
 * being learnt may have come after the poll. */
static bool was_taken_back(const struct inquest *inquest)
{
    const struct sighting *seen = inquest->seen;
    if (spool_is_conclusive(&inquest->spool))
        return false;
    if (inquest->spool.again || !seen)
        return inquest->spool.again;
    if (*inquest->spool.pod)
        return seen->pod ? strcmp(seen->pod, inquest->spool.pod) != 0 : seen->sight != SIGHT_OVER;
    return json_get_bool(inquest->attempt, "started") &&
           (seen->sight == SIGHT_HELD || (seen->sight == SIGHT_WAITING && has_settled(inquest)));
}

static void end_taken_back(const struct inquest *inquest)
{
    const struct sighting *seen = inquest->seen;
    struct outcome outcome = OUTCOME_UNKNOWN;
    if (json_get_bool(inquest->attempt, "stopping"))
        give_verdict(inquest, REASON_CANCELLED, &outcome);
    else if (seen && seen->sight == SIGHT_HELD)
        reason_set(&outcome.reason, REASON_LOST, "was held on %s (%.300s), which ended its run",
                   inquest->engine, seen->text ?: "no reason is given");
    else
        reason_set(&outcome.reason, REASON_LOST,
                   "was restarted on %s, which ended its run; an attempt runs only once",
                   inquest->engine);
    doom_copies(inquest, NULL);
    news_end(inquest->news, &outcome);
}

/* One whose outcome is stored. Its own copy gets time to end by itself, or the engine would call it
 * killed. */
static void clear_away(const struct inquest *inquest)
{
    const struct sighting *ending =
        inquest->spool.ended && inquest->seen && !inquest->seen->lingers &&
                inquest->seen->sight != SIGHT_OVER && !has_settled(inquest)
            ? inquest->seen
            : NULL;
    unlinkat(inquest->folder, ENVIRONMENT_FILE, 0); /* whether or not the engine answers */
    /* The store does not know of such a folder, so nothing else would remove it. */
    bool never_ran = !has_started(inquest) && !*inquest->spool.pod && spool_revoke(inquest->folder);
    bool may_yet_appear = inquest->spool.tried && !*inquest->spool.id && !inquest->first;
    if (doom_copies(inquest, ending) || ending ||
        (inquest->spool.tried && !inquest->round->polled) ||
        (may_yet_appear && !has_settled(inquest)))
        return;
    spool_tidy(inquest->folder);
    if (never_ran)
        spool_remove(inquest->round->spool, inquest->name, inquest->folder);
    json_object_set_new(inquest->news, "cleared", json_true());
}

/* Whether it is certain that it has not run, and never will. */
static bool stop_unstarted(const struct inquest *inquest, bool is_known)
{
    if (!is_known && !inquest->spool.tried)
        return true;
    return !inquest->round->driver->fetch_log && !has_started(inquest) &&
           spool_revoke(inquest->folder);
}

/* Returns whether the engine is known to have had it. */
static bool tell_id_and_start(const struct inquest *inquest)
{
    const struct sighting *seen = inquest->seen;
    const char *id = seen ? seen->id : *inquest->spool.id ? inquest->spool.id : NULL;
    int64_t started_at = inquest->spool.started_at ?: seen ? seen->started_at : 0;
    if (id && (seen ? !json_member_is(inquest->attempt, "id", id)
                    : !json_object_get(inquest->attempt, "id")))
        json_object_set_new(inquest->news, "id", json_from_text(id));
    if (started_at && !json_get_bool(inquest->attempt, "started"))
        json_object_set_new(inquest->news, "started_at", json_integer(started_at));
    if (seen && seen->started_at && !*inquest->spool.pod)
        spool_set(inquest->folder, "pod", seen->pod ?: "unknown");
    return id || json_object_get(inquest->attempt, "id") || has_started(inquest) ||
           inquest->spool.has_uid;
}

/* Whether its submission was cut short between the Job and its Secrets. */
static bool may_lack_secrets(const struct inquest *inquest)
{
    const struct sighting *seen = inquest->seen;
    return inquest->round->driver->send_secrets && seen && seen->sight <= SIGHT_HELD &&
           !*inquest->spool.id && !json_object_get(inquest->attempt, "id");
}

static void examine(const struct inquest *inquest)
{
    const struct sighting *seen = inquest->seen;
    bool stopping = json_get_bool(inquest->attempt, "stopping");
    if (!stopping && may_lack_secrets(inquest)) {
        if (!inquest->spool.has_uid && seen->uid)
            spool_set(inquest->folder, "uid", seen->uid);
        inquest->round->lacks_secrets = true;
        json_object_set_new(inquest->news, "fresh", json_true());
        return;
    }
    bool is_known = tell_id_and_start(inquest);
    if (was_taken_back(inquest)) {
        end_taken_back(inquest);
        return;
    }
    if (stopping && seen && seen->sight != SIGHT_OVER)
        fetch_log(inquest, false); /* which goes with its pod */
    if (stopping || *inquest->spool.claimant)
        doom_copies(inquest, stopping && seen && seen->sight != SIGHT_OVER &&
                                     !spool_is_conclusive(&inquest->spool)
                                 ? NULL
                                 : seen);

    if (stopping && stop_unstarted(inquest, is_known)) {
        struct outcome outcome = OUTCOME_UNKNOWN;
        give_verdict(inquest, REASON_CANCELLED, &outcome);
        news_end(inquest->news, &outcome);
    } else if (seen && seen->sight != SIGHT_OVER && !spool_is_conclusive(&inquest->spool)) {
        tell_state(inquest);
        fetch_log(inquest, false);
    } else if (spool_is_conclusive(&inquest->spool) ||
               (inquest->round->polled && (is_known || stopping || inquest->spool.revoked))) {
        conclude(inquest);
    } else if (!is_known &&
               (!inquest->spool.tried || (inquest->round->polled && has_settled(inquest)))) {
        json_object_set_new(inquest->news, "fresh", json_true());
    }
}

void round_follow(struct round *round, const json_t *attempt, json_t *news)
{
    struct inquest inquest = { round,
                               attempt,
                               news,
                               json_get_string(attempt, "name"),
                               json_get_string(round->session.engine, "name"),
                               .folder = -1,
                               .spool.outcome = OUTCOME_UNKNOWN };
    bool over = json_get_bool(attempt, "over");
    find_copies(&inquest);
    /* Thousands may wait, and a spool may be slow. */
    bool only_waits = inquest.first && inquest.end - inquest.first == 1 &&
                      inquest.first->sight <= SIGHT_HELD && !over &&
                      json_object_get(attempt, "id") && !json_get_bool(attempt, "stopping") &&
                      !json_get_bool(attempt, "started");
    round_borrow(round);
    if (!only_waits) {
        inquest.folder = round_open_folder(round, inquest.name);
        inquest.spool = spool_read(inquest.folder);
    }
    choose_copy(&inquest);
    (over ? clear_away : examine)(&inquest);
    drop_fd(&inquest.folder);
    identity_return();
}
