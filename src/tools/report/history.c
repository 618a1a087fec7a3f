/* Past jobs and what they had to make way for, for `tessel simulate --history` to replay. */
#include <unistd.h>

#include "base/json/json.h"
#include "store/bookings.h"
#include "store/outside.h"
#include "tools/report/report.h"

enum { JOBS_MAX = 200000 };

struct history {
    struct store *store;
    int64_t now;
    json_t *kinds;   /* what many jobs have in common, sent once */
    json_t *numbers; /* of those, by their text */
    json_t *jobs, *bookings, *outside;
    int64_t began_at;                /* when the first of the jobs was ready */
    int64_t submission, released_at; /* the last that was looked up */
};

static json_int_t number_kind(struct history *history, const struct job_record *job)
{
    const struct spec *spec = &job->spec;
    AUTO_JSON json_t *kind =
        json_pack("{so sI si sb sb sI so}", "user", json_from_text(job->submitter.user), "uid",
                  (json_int_t)job->submitter.uid, "priority", spec->priority, "attached",
                  spec->attached, "of_runner", spec->gitlab != NULL, "max_running",
                  (json_int_t)spec->rules.max_running, "needs", needs_to_json(&spec->needs));
    AUTO_STRBUF struct strbuf text = { 0 };
    json_write_compact(&text, kind);
    if (!json_object_get(history->numbers, text.data)) {
        json_object_set_new(history->numbers, text.data,
                            json_integer((json_int_t)json_array_size(history->kinds)));
        json_array_append(history->kinds, kind);
    }
    return json_get_int(history->numbers, text.data);
}

/* When its conditions were met; 0 if it has none. A wait for a namesake counts as one for room. */
static int64_t conditions_met_at(struct store *store, const struct rules *rules, int64_t now)
{
    int64_t first = now, last = 0;
    for (const struct condition *it = rules->conditions;
         it != rules->conditions + rules->n_conditions; it++) {
        int64_t at = it->kind == CONDITION_START ? store_last_start(store, &it->jobs) + it->delay_ms
                                                 : store_last_end(store, &it->jobs);
        first = MIN(first, at ?: first);
        last = MAX(last, at);
    }
    return rules->any_condition && last ? first : last;
}

/* When the jobs that it was to follow had ended, and its begin time had come. */
static int64_t released_at(struct history *history, const struct job_record *job)
{
    if (history->submission != job->submission) {
        history->submission = job->submission;
        history->released_at = MAX(store_last_end(history->store, &job->spec.rules.after),
                                   store_last_end(history->store, &job->spec.rules.after_any));
        history->released_at =
            MAX(history->released_at,
                conditions_met_at(history->store, &job->spec.rules, history->now));
    }
    return MIN(MAX(MAX(job->submitted_at, job->spec.rules.begin_at), history->released_at),
               job->attempts[0].started_at);
}

/* False if it ended too long ago. Its work is that of its last attempt, and the preempted ones
 * before. */
static bool add_job(struct history *history, int64_t id, int64_t since)
{
    AUTO(job_record_free) struct job_record job;
    if (!store_load_job(history->store, id, JOB_FULL, &job) ||
        (job.ended_at && job.ended_at < since))
        return false;
    if (!job.n_attempts || needs_are_remote(&job.spec.needs))
        return true;
    const struct attempt_record *last = &job.attempts[job.n_attempts - 1];
    struct outcome outcome = last->outcome;
    int64_t ready_at = released_at(history, &job), ended_at = job.ended_at ?: history->now;
    int64_t run_ms =
        attempt_run_ms(last->started_at, last->interruption, outcome.ended_at ?: ended_at);
    attempt_add_preempted(job.attempts, last, &outcome, &run_ms);
    /* Of one that failed and ran again, only the first wait counts. */
    if (job.attempt > job.excused + 1)
        ready_at = last->started_at - (job.attempts[0].started_at - ready_at);
    history->began_at = MIN(history->began_at, ready_at);
    json_array_append_new(history->jobs,
                          json_pack("[I I I I I I]", (json_int_t)id, (json_int_t)job.submission,
                                    number_kind(history, &job), (json_int_t)ready_at,
                                    (json_int_t)run_ms,
                                    (json_int_t)MAX(0, ended_at - ready_at - run_ms)));
    return true;
}

/* From the first job on, and as far ahead as the daemon lists them now. */
static json_t *list_periods(const struct history *history, struct stored_booking *stored)
{
    const struct booking *booking = &stored->booking;
    json_t *periods = json_array();
    int64_t listed_until = INT64_MIN;
    for (int64_t at = history->began_at;; at = MIN(at + BOOKING_AHEAD_MAX_MS, history->now)) {
        stored_booking_list_periods(stored, at);
        for (size_t i = 0; i < booking->n_periods; i++) {
            struct period period = booking->periods[i];
            if (period.from >= listed_until)
                json_array_append_new(
                    periods, json_pack("[II]", (json_int_t)period.from, (json_int_t)period.until));
            listed_until = MAX(listed_until, period.until);
        }
        if (at == history->now)
            return periods;
    }
}

static void add_booking(void *context, struct stored_booking *stored)
{
    struct history *history = context;
    const struct booking *it = &stored->booking;
    json_t *periods = list_periods(history, stored);
    size_t count = json_array_size(periods);
    if (count) {
        json_int_t end = json_integer_value(json_array_get(json_array_get(periods, count - 1), 1));
        json_array_append_new(
            history->bookings,
            json_pack("{so sI sI so so so si sO}", "name", json_from_text(it->name), "made_at",
                      (json_int_t)it->made_at, "over_at",
                      MIN(end, (json_int_t)stored->cancelled_at ?: end), "part",
                      json_from_text(it->maintenance ? drain_kind_name(it->part.kind) : NULL),
                      "part_name", json_from_text(it->part.name), "needs",
                      needs_to_json(&it->needs), "repeat", (int)it->repeat, "periods", periods));
    }
    json_decref(periods);
    stored_booking_free(stored);
}

static void add_outside_use(void *context, const struct outside_stretch *use)
{
    json_array_append_new(
        ((struct history *)context)->outside,
        json_pack("{sI so so so sI sI sI}", "uid", (json_int_t)use->uid, "project",
                  json_from_text(use->project), "card", json_from_text(use->card), "model",
                  json_from_text(use->model), "fraction", (json_int_t)use->fraction, "started_at",
                  (json_int_t)use->started_at, "ended_at", (json_int_t)use->ended_at));
}

json_t *history_make(struct store *store, int64_t since, int64_t now)
{
    struct history history = { store,
                               now,
                               json_array(),
                               json_object(),
                               .jobs = json_array(),
                               .bookings = json_array(),
                               .outside = json_array(),
                               .began_at = now };
    AUTO(ids_free) struct ids ids = { 0 };
    store_select(
        store,
        &(struct selector){
            .states = { [JOB_RUNNING] = true, [JOB_PAUSED] = true, [JOB_PENDING] = true } },
        0, JOBS_MAX / 2, &ids);
    store_select_recent(store, JOBS_MAX - ids.count, &ids);
    size_t taken = 0;
    while (taken < ids.count && add_job(&history, ids.items[taken], since))
        taken++;
    json_decref(history.numbers);
    store_each_booking(store, history.began_at, add_booking, &history);
    store_each_outside_use(store, history.began_at, now, add_outside_use, &history);
    return json_pack("{so so so so sI sb}", "kinds", history.kinds, "jobs", history.jobs,
                     "bookings", history.bookings, "outside", history.outside, "daemon_uid",
                     (json_int_t)geteuid(), "cut", taken == JOBS_MAX);
}
