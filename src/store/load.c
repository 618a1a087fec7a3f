/* Rows into records. */
#include "base/json/json.h"
#include "store/sql.h"
#include <inttypes.h>

static void read_reason(sqlite3_stmt *row, int code_column, struct reason *ret)
{
    reason_set(ret, reason_code_parse(sql_text(row, code_column)), "%s",
               sql_text(row, code_column + 1) ?: "");
}

static void load_needs(struct store *store, int64_t text, struct needs *ret)
{
    AUTO_JSON json_t *json = texts_get(store, text);
    struct error err;
    if (needs_from_json(json, ret, &err) < 0)
        sql_damaged(store, err.text);
}

/* The stored context is an object without "env", which goes in as its first member. */
static char *load_context_text(struct store *store, int64_t text, int64_t environment)
{
    AUTO_FREE char *rest = texts_get_raw(store, text);
    if (environment != store->environment_id) {
        free(store->environment);
        store->environment = environment ? environments_get(store, environment) : NULL;
        store->environment_id = environment;
    }
    return xasprintf("{\"env\":%s,%s", store->environment ?: "[]", rest && *rest ? rest + 1 : "");
}

static void load_context(struct store *store, int64_t text, int64_t environment,
                         struct context *ret)
{
    AUTO_FREE char *whole = load_context_text(store, text, environment);
    AUTO_JSON json_t *json = json_parse(whole, strlen(whole));
    struct error err;
    if (!json)
        sql_damaged(store, "a stored context is not JSON");
    else if (context_from_json(json, ret, &err) < 0)
        sql_damaged(store, err.text);
}

/* A random UUID (version 4), whose last group counts on through the submission's jobs. */
static void make_uuid(const unsigned char *seed, int64_t place, char *ret)
{
    uint64_t halves[2] = { 0 };
    for (int i = 0; i < 16; i++)
        halves[i / 8] = halves[i / 8] << 8 | seed[i];
    snprintf(ret, JOB_UUID_SIZE,
             "%08" PRIx64 "-%04" PRIx64 "-4%03" PRIx64 "-%04" PRIx64 "-%012" PRIx64,
             halves[0] >> 32, halves[0] >> 16 & 0xFFFF, halves[0] & 0xFFF,
             (halves[1] >> 48 & 0x3FFF) | 0x8000, (halves[1] + (uint64_t)place) & 0xFFFFFFFFFFFF);
}

static void load_extras(struct store *store, int64_t text, int64_t environment, struct spec *ret)
{
    AUTO_JSON json_t *json = texts_get(store, text);
    environments_give_to_services(store, environment, json);
    struct error err;
    if (spec_extras_from_json(json, ret, &err) < 0)
        sql_damaged(store, err.text);
}

static struct identity *load_identity(struct store *store, int64_t text)
{
    AUTO_JSON json_t *json = texts_get(store, text);
    struct identity *identity = xcalloc(1, sizeof *identity);
    if (!identity_from_json(json, identity))
        sql_damaged(store, "a job has no owner");
    return identity;
}

static void load_command(struct store *store, int64_t text, struct strv *ret)
{
    if (text != store->command_text) {
        AUTO_JSON json_t *json = texts_get(store, text);
        strv_free(&store->command);
        store->command_text = text;
        if (!json_to_strv(json, &store->command) || !store->command.count)
            sql_damaged(store, "a job has no command");
    }
    for (size_t i = 0; i < store->command.count; i++)
        strv_add(ret, store->command.items[i]);
}

static void load_tags(struct store *store, int64_t spec, struct strv *ret)
{
    AUTO_SQL sqlite3_stmt *row =
        sql_query(store, "SELECT tag FROM tags WHERE spec = ? ORDER BY position", "i", spec);
    while (sql_row(store, row))
        strv_add(ret, sql_text(row, 0));
}

char *store_load_script(struct store *store, const struct job_record *job)
{
    if (!job->has_script || !job->environment)
        return NULL;
    return environments_get_script(
        store, sql_integer(store, sql_query(store, "SELECT script FROM specs WHERE id = ?", "i",
                                            job->submission)));
}

static void load_spec(struct store *store, int64_t id, enum job_detail detail,
                      struct job_record *job)
{
    enum {
        USER,
        NAME,
        CWD,
        OUTPUT,
        COMMAND,
        CONTEXT,
        EXTRAS,
        PID,
        START,
        IDENTITY,
        LIKENESS,
        SCRIPT,
        SEED
    };
    AUTO_SQL sqlite3_stmt *row =
        sql_query(store,
                  "SELECT user, name, cwd, output, command, context, extras, client_pid,"
                  " client_start, identity, likeness, script, seed FROM specs WHERE id = ?",
                  "i", id);
    if (!sql_row(store, row) || sqlite3_column_bytes(row, SEED) != 16) {
        sql_damaged(store, "a job has no spec");
        return;
    }
    make_uuid(sqlite3_column_blob(row, SEED), job->id - id, job->uuid);
    job->array = job->task >= 0 ? id : 0;
    job->likeness = sqlite3_column_int64(row, LIKENESS);
    job->submitter.user = xstrdup(sql_text(row, USER));
    job->submitter.client =
        (struct process_id){ sqlite3_column_int(row, PID), sqlite3_column_int64(row, START) };
    struct spec *spec = &job->spec;
    spec->name = spec->name ?: xstrdup(sql_text(row, NAME));
    job->has_script = sql_figure(row, SCRIPT) >= 0;
    if (detail == JOB_FOR_LAUNCH)
        spec->script = store_load_script(store, job);
    if (detail == JOB_FOR_SHIM && job->has_script && job->environment)
        job->script_text = environments_get(store, sql_figure(row, SCRIPT));
    spec->cwd = xstrdup(sql_text(row, CWD));
    spec->output = xstrdup(sql_text(row, OUTPUT));
    spec->attached = sql_figure(row, PID) >= 0;
    load_command(store, sqlite3_column_int64(row, COMMAND), &spec->command);
    if (sql_figure(row, EXTRAS) >= 0)
        load_extras(store, sql_figure(row, EXTRAS), job->environment, spec);
    struct task task = job_record_task(job);
    if (!job->has_script || json_get_bool(spec->placeholders, "command"))
        spec_bind_task(spec, &task);
    load_tags(store, id, &spec->tags);
    if (detail >= JOB_FOR_LAUNCH && sql_figure(row, IDENTITY) >= 0)
        job->submitter.identity = load_identity(store, sql_figure(row, IDENTITY));
    if (detail == JOB_FOR_LAUNCH && !spec->attached)
        load_context(store, sqlite3_column_int64(row, CONTEXT), job->environment, &spec->context);
    if (detail == JOB_FOR_SHIM && !spec->attached)
        job->context_text =
            load_context_text(store, sqlite3_column_int64(row, CONTEXT), job->environment);
}

static void load_attempts(struct store *store, enum job_detail detail, struct job_record *job)
{
    enum {
        NUMBER,
        HANDLE,
        GRANTED,
        STARTED,
        ENDED,
        EXIT_CODE,
        SIGNAL,
        CPU,
        MEM,
        MEM_MEAN,
        FOR_JOB,
        PAUSED_AT,
        PAUSED_MS,
        UNFLUSHED,
        SCRIPT_CHANGED,
        HOOK_MS,
        REASON
    };
    AUTO_SQL sqlite3_stmt *row = sql_query(
        store,
        "SELECT number, handle, granted, started_at, ended_at, exit_code, signal, cpu_ms,"
        " mem_peak, mem_mean, preempted_for, paused_at, paused_ms, unflushed, script_changed,"
        " hook_ms, reason_code, reason_text FROM attempts WHERE job = ? ORDER BY number",
        "i", job->id);
    while (sql_row(store, row)) {
        struct attempt_record attempt = {
            .number = sqlite3_column_int(row, NUMBER),
            .handle = xstrdup(sql_text(row, HANDLE)),
            .started_at = sqlite3_column_int64(row, STARTED),
            .hook_ms = sql_figure(row, HOOK_MS),
            .unflushed = sqlite3_column_int(row, UNFLUSHED),
            .outcome = { .exit_code = (int)sql_figure(row, EXIT_CODE),
                         .signal = (int)sql_figure(row, SIGNAL),
                         .ended_at = sqlite3_column_int64(row, ENDED),
                         .cpu_ms = sql_figure(row, CPU),
                         .mem_peak = sql_figure(row, MEM),
                         .mem_mean = sql_figure(row, MEM_MEAN) },
            .interruption = { sqlite3_column_int64(row, FOR_JOB),
                              sqlite3_column_int64(row, PAUSED_AT),
                              sqlite3_column_int64(row, PAUSED_MS) },
        };
        attempt.outcome.script_changed = sqlite3_column_int(row, SCRIPT_CHANGED);
        read_reason(row, REASON, &attempt.outcome.reason);
        if (detail != JOB_BRIEF) {
            AUTO_JSON json_t *grant = texts_get(store, sqlite3_column_int64(row, GRANTED));
            grant_from_json(grant, &attempt.grant);
        }
        APPEND(job->attempts, job->n_attempts) = attempt;
    }
}

/* A job that was queued again and ended while it waited has a reason that its last attempt lacks.
 */
static const struct attempt_record *current_attempt(const struct job_record *job)
{
    if (!job->n_attempts || job_state_is_waiting(job->state))
        return NULL;
    const struct attempt_record *last = &job->attempts[job->n_attempts - 1];
    bool same_end = last->outcome.ended_at == job->ended_at &&
                    strcmp(last->outcome.reason.text, job->reason.text) == 0;
    return same_end || !job_state_is_final(job->state) ? last : NULL;
}

bool store_load_job(struct store *store, int64_t id, enum job_detail detail, struct job_record *ret)
{
    enum {
        SPEC,
        UID,
        PRIORITY,
        NEXT,
        NEEDS,
        TASK,
        ITEM,
        STATE,
        ATTEMPT,
        EXCUSED,
        SUBMITTED,
        ENDED,
        ENVIRONMENT,
        READY,
        BEGIN,
        NEW_NAME,
        CANCELLED_BY,
        REASON
    };
    *ret = (struct job_record){ .id = id };
    AUTO_SQL sqlite3_stmt *row =
        sql_query(store,
                  "SELECT spec, uid, priority, next, needs, task, item, state, attempt, excused,"
                  " submitted_at, ended_at, environment, ready_since, begin_at, new_name,"
                  " cancelled_by, reason_code, reason_text FROM jobs WHERE id = ?",
                  "i", id);
    if (store_find_staged(store, (struct id_range){ id, id }).first || !sql_row(store, row))
        return false;
    ret->state = sql_state(store, row, STATE);
    ret->attempt = sqlite3_column_int(row, ATTEMPT);
    ret->excused = sqlite3_column_int(row, EXCUSED);
    ret->submitted_at = sqlite3_column_int64(row, SUBMITTED);
    ret->ended_at = sqlite3_column_int64(row, ENDED);
    ret->ready_since = sqlite3_column_int64(row, READY);
    read_reason(row, REASON, &ret->reason);
    ret->environment = sqlite3_column_int64(row, ENVIRONMENT);
    ret->submission = sqlite3_column_int64(row, SPEC);
    ret->submitter.uid = sqlite3_column_int64(row, UID);
    ret->spec.priority = sqlite3_column_int(row, PRIORITY);
    ret->next = sqlite3_column_int(row, NEXT);
    ret->task = sql_figure(row, TASK);
    ret->item = xstrdup(sql_text(row, ITEM));
    ret->cancelled_by = sql_canceller(row, CANCELLED_BY, ret->reason.code, ret->submitter.uid);
    ret->spec.rules.begin_at = sqlite3_column_int64(row, BEGIN);
    if (detail != JOB_BRIEF) {
        ret->spec.name = xstrdup(sql_text(row, NEW_NAME));
        load_needs(store, sqlite3_column_int64(row, NEEDS), &ret->spec.needs);
        load_spec(store, ret->submission, detail, ret);
    }
    if (ret->attempt)
        load_attempts(store, detail, ret);
    ret->current = current_attempt(ret);
    if ((ret->state == JOB_RUNNING || ret->state == JOB_PAUSED) && !ret->current)
        sql_damaged(store, "a running job has no attempt");
    return !store->failed;
}

void job_record_free(struct job_record *job)
{
    for (size_t i = 0; i < job->n_attempts; i++) {
        free(job->attempts[i].handle);
        grant_free(&job->attempts[i].grant);
    }
    free(job->attempts);
    free(job->item);
    free(job->context_text);
    free(job->script_text);
    free(job->submitter.user);
    if (job->submitter.identity)
        identity_free(job->submitter.identity);
    free(job->submitter.identity);
    spec_free(&job->spec);
}

struct known_needs {
    struct map_entry entry;
    int64_t text;
    struct needs needs;
};

static const struct needs *cached_needs(struct store *store, struct map *cache, int64_t text)
{
    struct known_needs *known = map_find_id(cache, text);
    if (!known) {
        known = xcalloc(1, sizeof *known);
        known->text = text;
        load_needs(store, text, &known->needs);
        map_add(cache, known, &known->text, sizeof known->text);
    }
    return &known->needs;
}

void store_each_unfinished(struct store *store, unfinished_fn *visit, void *context)
{
    enum {
        ID,
        SPEC,
        UID,
        SUBMITTED,
        STATE,
        ATTEMPT,
        PRIORITY,
        NEXT,
        PLAIN,
        NEEDS,
        EXCUSED,
        CLAIM,
        LIKENESS,
        EXPECTED,
        READY,
        BEGIN,
        TASK,
        NAME,
        REQUEUE
    };
    struct map cache = { 0 };
    AUTO_SQL sqlite3_stmt *row = sql_query(
        store,
        "SELECT jobs.id, spec, uid, submitted_at, state, attempt, priority, next,"
        " plain AND (jobs.id = spec OR (SELECT plain FROM jobs AS head WHERE head.id = jobs.spec)),"
        " needs, excused, claim, likeness, bytes, ready_since, begin_at, task,"
        " coalesce(new_name, name), requeue FROM jobs LEFT JOIN specs ON specs.id = spec"
        " LEFT JOIN expected_memory USING (likeness) WHERE ended_at IS NULL ORDER BY jobs.id",
        "");
    while (sql_row(store, row)) {
        AUTO(grant_free) struct grant claim = { 0 };
        AUTO_JSON json_t *claimed =
            sql_figure(row, CLAIM) < 0 ? NULL : texts_get(store, sql_figure(row, CLAIM));
        if (claimed)
            grant_from_json(claimed, &claim);
        struct unfinished_job job = {
            .claim = claimed ? &claim : NULL,
            .likeness = sqlite3_column_int64(row, LIKENESS),
            .expected_mem = sqlite3_column_int64(row, EXPECTED),
            .excused = sqlite3_column_int(row, EXCUSED),
            .id = sqlite3_column_int64(row, ID),
            .submission = sqlite3_column_int64(row, SPEC),
            .uid = sqlite3_column_int64(row, UID),
            .submitted_at = sqlite3_column_int64(row, SUBMITTED),
            .ready_since = sqlite3_column_int64(row, READY),
            .begin_at = sqlite3_column_int64(row, BEGIN),
            .task = sql_figure(row, TASK),
            .name = sql_text(row, NAME),
            .requeue = (enum requeue_rule)sqlite3_column_int(row, REQUEUE),
            .state = sql_state(store, row, STATE),
            .attempt = sqlite3_column_int(row, ATTEMPT),
            .priority = sqlite3_column_int(row, PRIORITY),
            .next = sqlite3_column_int(row, NEXT),
            .plain = sqlite3_column_int(row, PLAIN),
            .needs = cached_needs(store, &cache, sqlite3_column_int64(row, NEEDS)),
        };
        if (job_state_is_final(job.state))
            sql_damaged(store, "a finished job has no time of ending");
        else
            visit(context, &job);
    }
    MAP_FOREACH(struct known_needs, known, &cache) {
        map_remove(&cache, known);
        needs_free(&known->needs);
        free(known);
    }
}

struct gpu_use store_load_gpu_use(struct store *store, int64_t id, int attempt)
{
    AUTO_SQL sqlite3_stmt *row = sql_query(
        store, "SELECT samples, busy_percents, mem_peak FROM gpu_use WHERE job = ? AND attempt = ?",
        "ii", id, (int64_t)attempt);
    if (!sql_row(store, row))
        return (struct gpu_use){ .mem_peak = -1 };
    return (struct gpu_use){ sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1),
                             sql_figure(row, 2) };
}

json_t *store_load_outsiders(struct store *store, int64_t id, int attempt)
{
    AUTO_SQL sqlite3_stmt *row =
        sql_query(store, "SELECT list FROM outsiders WHERE job = ? AND attempt = ?", "ii", id,
                  (int64_t)attempt);
    AUTO_JSON json_t *list =
        sql_row(store, row) ? texts_get(store, sqlite3_column_int64(row, 0)) : NULL;
    return json_is_array(list) ? json_copy(list) : json_array();
}

void store_load_drains(struct store *store, struct drains *ret)
{
    AUTO_SQL sqlite3_stmt *row =
        sql_query(store, "SELECT kind, name, reason FROM drains ORDER BY rowid", "");
    while (sql_row(store, row))
        for (enum drain_kind kind = DRAIN_MACHINE; kind <= DRAIN_CARD; kind++)
            if (strcmp(sql_text(row, 0), drain_kind_name(kind)) == 0)
                drains_append(ret, (struct drain){ kind, .name = (char *)sql_text(row, 1),
                                                   (char *)sql_text(row, 2), false });
}

void store_each_memo(struct store *store, memo_fn *visit, void *context)
{
    AUTO_SQL sqlite3_stmt *row =
        sql_query(store, "SELECT key, at, value FROM memos ORDER BY rowid", "");
    while (sql_row(store, row)) {
        AUTO_JSON json_t *value = json_parse(sql_text(row, 2), strlen(sql_text(row, 2)));
        if (!value)
            sql_damaged(store, "a memo is not JSON");
        else
            visit(context, &(struct memo){ sql_text(row, 0), sqlite3_column_int64(row, 1), value });
    }
}
