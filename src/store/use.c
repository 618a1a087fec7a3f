/* What attempts were given and what they used. An ended one has all of that in its own row and a
 * label that many share, so that a report needs no join. */
#include "store/use.h"

#include "store/sql.h"

static const struct attempt_record *find_attempt(const struct job_record *job, int number)
{
    for (size_t i = 0; i < job->n_attempts; i++)
        if (job->attempts[i].number == number)
            return &job->attempts[i];
    return NULL;
}

static json_t *make_label(const struct job_record *job, const struct attempt_record *attempt)
{
    json_t *cards = json_array();
    for (size_t i = 0; attempt && i < attempt->grant.n_cards; i++) {
        const struct card_grant *card = &attempt->grant.cards[i];
        json_array_append_new(cards,
                              json_pack("{so so}", "model", json_from_text(card->name), "share",
                                        json_from_scaled(card->fraction, WHOLE_CARD)));
    }
    for (int64_t i = 0; needs_are_remote(&job->spec.needs) && i < job->spec.needs.gpus; i++)
        json_array_append_new(
            cards, json_pack("{ss+ si}", "model", "on ", job->spec.needs.engine, "share", 1));
    return json_pack("{so so so}", "user", json_from_text(job->submitter.user), "needs",
                     needs_to_json(&job->spec.needs), "cards", cards);
}

json_t *store_load_label(struct store *store, const struct attempt_use *use)
{
    if (use->label)
        return texts_get(store, use->label);
    AUTO(job_record_free) struct job_record job;
    store_load_job(store, use->job, JOB_FULL, &job);
    return make_label(&job, find_attempt(&job, use->attempt));
}

static int64_t gpu_permille(struct store *store, int64_t id, int attempt)
{
    return gpu_use_permille(store_load_gpu_use(store, id, attempt));
}

/* Of a moment's work with no needs to speak of, there is nothing to learn. */
static bool is_worth_remembering(const struct needs *needs, struct past_run run, int64_t run_ms)
{
    return run_ms >= SECOND_MS || needs->cpu_milli > 1000 || needs->mem_limit || run.killed ||
           run.mem >= 100 * MIB;
}

void pauses_note_end(struct store *store, int64_t id, int number, int64_t paused_ms)
{
    sql_write(store, sql_query(store,
                               "REPLACE INTO pauses SELECT job, number, paused_at - started_at,"
                               " ?3 - paused_ms FROM attempts"
                               " WHERE job = ?1 AND number = ?2 AND paused_at AND ?3 > paused_ms",
                               "iii", id, (int64_t)number, paused_ms));
}

struct pauses store_load_pauses(struct store *store, const struct attempt_use *use)
{
    struct pauses pauses = { 0 };
    AUTO_SQL sqlite3_stmt *row =
        sql_query(store, "SELECT after_ms, length_ms FROM pauses WHERE job = ? AND attempt = ?",
                  "ii", use->job, (int64_t)use->attempt);
    while (sql_row(store, row)) {
        int64_t since = use->started_at + sqlite3_column_int64(row, 0);
        APPEND(pauses.items, pauses.count) =
            (struct time_range){ since, since + sqlite3_column_int64(row, 1) };
    }
    return pauses;
}

void store_close_attempt(struct store *store, int64_t id, int number, const struct outcome *outcome)
{
    AUTO(job_record_free) struct job_record job;
    store_load_job(store, id, JOB_FULL, &job);
    const struct attempt_record *attempt = find_attempt(&job, number);
    if (!attempt)
        return;
    int64_t run_ms = attempt_run_ms(attempt->started_at, attempt->interruption, outcome->ended_at);
    int64_t label = texts_put(store, make_label(&job, attempt));
    int64_t permille = attempt->grant.n_cards ? gpu_permille(store, id, number) : -1;
    int64_t paused_ms = MAX(0, outcome->ended_at - attempt->started_at - run_ms);
    if (attempt->interruption.paused_at)
        pauses_note_end(store, id, number, paused_ms);
    sql_write(
        store,
        sql_query(store,
                  "UPDATE attempts SET ended_at = ?, exit_code = ?, signal = ?, reason_code = ?,"
                  " reason_text = ?, cpu_ms = ?, mem_peak = ?, mem_mean = ?, gpu_permille = ?,"
                  " label = ?, paused_ms = ?, paused_at = 0 WHERE job = ? AND number = ?",
                  "innttnnnniiii", outcome->ended_at, (int64_t)outcome->exit_code,
                  (int64_t)outcome->signal, reason_code_name(outcome->reason.code),
                  outcome->reason.code ? outcome->reason.text : NULL, outcome->cpu_ms,
                  outcome->mem_peak, outcome->mem_mean, permille, label, paused_ms, id,
                  (int64_t)number));
    if (outcome->script_changed)
        sql_write(store,
                  sql_query(store,
                            "UPDATE attempts SET script_changed = 1 WHERE job = ? AND number = ?",
                            "ii", id, (int64_t)number));
    habits_note_memory(store, job.likeness, outcome);
    struct past_run run;
    struct outcome whole = *outcome;
    attempt_add_preempted(job.attempts, attempt, &whole, &run_ms);
    if (past_run_of(&whole, run_ms, &job.spec.needs, &run) &&
        is_worth_remembering(&job.spec.needs, run, run_ms))
        habits_note_run(store, job.submission, run);
}

void attempt_add_preempted(const struct attempt_record *first, const struct attempt_record *attempt,
                           struct outcome *outcome, int64_t *run_ms)
{
    while (attempt != first && ((--attempt)->outcome.reason.code == REASON_PREEMPTED ||
                                attempt->outcome.reason.code == REASON_REQUEUED)) {
        outcome->cpu_ms += outcome->cpu_ms < 0 ? 0 : MAX(attempt->outcome.cpu_ms, 0);
        outcome->mem_peak = MAX(outcome->mem_peak, attempt->outcome.mem_peak);
        *run_ms +=
            attempt_run_ms(attempt->started_at, attempt->interruption, attempt->outcome.ended_at);
    }
}

int job_record_evictions(const struct job_record *job)
{
    int count = 0;
    for (size_t i = 0; i < job->n_attempts; i++)
        count += job->attempts[i].outcome.reason.code == REASON_PREEMPTED;
    return count;
}

int job_record_losses(const struct job_record *job)
{
    int count = 0;
    for (size_t i = 0; i < job->n_attempts && job->attempts[i].outcome.ended_at; i++)
        count = outcome_is_total_loss(&job->attempts[i].outcome) ? count + 1 : 0;
    return count;
}

json_t *job_record_advice(const struct job_record *job)
{
    if (!job->current || !job->ended_at)
        return json_null();
    struct outcome outcome = job->current->outcome;
    int64_t run_ms =
        attempt_run_ms(job->current->started_at, job->current->interruption, job->ended_at);
    attempt_add_preempted(job->attempts, job->current, &outcome, &run_ms);
    return advice_to_json(&outcome, run_ms, &job->spec.needs);
}

struct visitor {
    struct store *store;
    attempt_use_fn *visit;
    void *context;
};

static int64_t figure(sqlite3_value *value)
{
    return sqlite3_value_type(value) == SQLITE_NULL ? -1 : sqlite3_value_int64(value);
}

#define USE_COLUMNS                                                                                \
    "job, number, label, started_at, ended_at, paused_ms, paused_at, cpu_ms, mem_mean, mem_peak,"  \
    " gpu_permille, granted"
enum {
    JOB,
    NUMBER,
    LABEL,
    STARTED,
    ENDED,
    PAUSED,
    PAUSED_AT,
    CPU,
    MEM_MEAN,
    MEM_PEAK,
    GPU,
    GRANTED,
    COLUMNS
};

static void visit_row(const struct visitor *visitor, sqlite3_value **row)
{
    struct attempt_use use = {
        sqlite3_value_int64(row[JOB]),
        sqlite3_value_int(row[NUMBER]),
        sqlite3_value_int64(row[LABEL]),
        sqlite3_value_int64(row[STARTED]),
        sqlite3_value_int64(row[ENDED]),
        sqlite3_value_int64(row[PAUSED]),
        sqlite3_value_int64(row[PAUSED_AT]),
        figure(row[CPU]),
        figure(row[MEM_MEAN]),
        figure(row[MEM_PEAK]),
        figure(row[GPU]),
        sqlite3_value_int64(row[GRANTED]),
    };
    if (!use.label)
        use.gpu_permille = gpu_permille(visitor->store, use.job, use.attempt);
    visitor->visit(visitor->context, &use);
}

static void on_call(sqlite3_context *call, int count, sqlite3_value **row)
{
    (void)count;
    visit_row(sqlite3_user_data(call), row);
}

/* By a function that the query calls, which takes a fraction of the time of stepping through rows.
 */
void store_each_use(struct store *store, int64_t since, attempt_use_fn *visit, void *context)
{
    struct visitor visitor = { store, visit, context };
    sqlite3_create_function(store->db, "visit", COLUMNS, SQLITE_UTF8, &visitor, on_call, NULL,
                            NULL);
    sql_integer(store, sql_query(store,
                                 "SELECT 1 FROM attempts WHERE CASE"
                                 " WHEN ended_at < ? OR hook_ms IS NULL THEN 0"
                                 " ELSE visit(" USE_COLUMNS ") END",
                                 "i", since));
    sqlite3_create_function(store->db, "visit", COLUMNS, SQLITE_UTF8, NULL, NULL, NULL, NULL);
}

/* This one steps, since defining a function would expire all of the daemon's statements. */
void store_each_use_of(struct store *store, struct id_range jobs, int64_t since,
                       attempt_use_fn *visit, void *context)
{
    AUTO_SQL sqlite3_stmt *statement =
        sql_query(store,
                  "SELECT " USE_COLUMNS " FROM attempts WHERE job BETWEEN ? AND ?"
                  " AND (ended_at IS NULL OR ended_at >= ?) AND hook_ms IS NOT NULL",
                  "iii", jobs.first, jobs.last, since);
    while (sql_row(store, statement)) {
        sqlite3_value *row[COLUMNS];
        for (int i = 0; i < COLUMNS; i++)
            row[i] = sqlite3_column_value(statement, i);
        visit_row(&(struct visitor){ store, visit, context }, row);
    }
}

bool store_set_prices(struct store *store, json_t *prices, int64_t since, int64_t now)
{
    int64_t list = texts_put(store, json_incref(prices));
    bool replaces =
        since && since < now &&
        sql_integer(
            store,
            sql_query(store,
                      "SELECT count(*) FROM prices WHERE list != ?1 AND since < ?3 AND since >="
                      " (SELECT coalesce(max(since), 0) FROM prices WHERE since <= ?2)",
                      "iii", list, since, now));
    sql_write(store, sql_query(store, "DELETE FROM prices WHERE since > ?", "i", since ?: now));
    int64_t last = sql_integer(
        store, sql_query(store, "SELECT list FROM prices ORDER BY since DESC LIMIT 1", ""));
    if (last != list)
        sql_write(store, sql_query(store, "REPLACE INTO prices (since, list) VALUES (?, ?)", "ii",
                                   since || !last ? since : now, list));
    return replaces;
}

json_t *store_load_prices(struct store *store)
{
    json_t *history = json_array();
    AUTO_SQL sqlite3_stmt *row =
        sql_query(store, "SELECT since, list FROM prices ORDER BY since", "");
    while (sql_row(store, row))
        json_array_append_new(history,
                              json_pack("{sI so?}", "since", sqlite3_column_int64(row, 0), "prices",
                                        texts_get(store, sqlite3_column_int64(row, 1))));
    return history;
}

void store_load_grant(struct store *store, const struct attempt_use *use, struct grant *ret)
{
    AUTO_JSON json_t *json = texts_get(store, use->granted);
    grant_from_json(json, ret);
}

int64_t store_first_submission(struct store *store)
{
    return sql_integer(store,
                       sql_query(store, "SELECT submitted_at FROM jobs ORDER BY id LIMIT 1", ""));
}
