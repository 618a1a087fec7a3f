#include <assert.h>

#include "model/code.h"
#include "store/snapshots.h"
#include "store/sql.h"

int64_t store_next_id(const struct store *store)
{
    return store->next_id;
}

void store_skip_ids(struct store *store, int64_t last)
{
    store->next_id = MAX(store->next_id, last + 1);
}

int64_t store_committed_id(const struct store *store)
{
    return store->committed_id;
}

static bool tasks_are_in_order(const struct tasks *tasks)
{
    for (size_t i = 1; i < tasks->n_runs; i++)
        if (tasks->runs[i].first <= tasks->runs[i - 1].last)
            return false;
    return true;
}

/* Less what is stored apart from them. */
static json_t *extras_to_store(const struct spec *spec)
{
    struct spec rest = *spec;
    rest.script = NULL;
    rest.rules.begin_at = 0;
    return spec_extras_to_json(&rest);
}

struct stored_spec store_add_spec(struct store *store, const struct spec *spec,
                                  const struct submitter *submitter)
{
    int64_t id = store->next_id;
    store->next_id += tasks_count(&spec->tasks);
    int64_t command = texts_put(store, json_from_strv(&spec->command));
    json_t *inherited = spec->attached ? NULL : context_to_json(&spec->context);
    AUTO_JSON json_t *extras = extras_to_store(spec);
    int64_t environment = environments_take(store, inherited, extras, tasks_count(&spec->tasks));
    int64_t script = spec->script && environment >= 0
                         ? environments_put_script(store, spec->script, tasks_count(&spec->tasks))
                         : -1;
    int64_t context = inherited ? texts_put(store, inherited) : -1;
    int64_t extras_id = json_object_size(extras) ? texts_put(store, TAKE(extras)) : -1;
    int64_t identity = texts_put(store, identity_to_json(submitter->identity));
    struct habit_keys habits = habit_keys_of(spec, submitter->uid);
    int64_t client_pid = spec->attached ? submitter->client.pid : -1;
    int64_t client_start = spec->attached ? submitter->client.start : -1;
    sql_write(store,
              sql_query(store,
                        "INSERT INTO specs (id, n_jobs, key, user, name, cwd, output, notifies,"
                        " command, context, extras, client_pid, client_start, identity,"
                        " command_habit, name_habit, likeness, script, requeue, in_order, seed)"
                        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?,"
                        " randomblob(16))",
                        "iitttttiinnnniiiinii", id, tasks_count(&spec->tasks), spec->key,
                        submitter->user, spec->name, spec->cwd, spec->output,
                        (int64_t)(spec->notify != NULL), command, context, extras_id, client_pid,
                        client_start, identity, habits.of_command, habits.of_name,
                        store_likeness(spec, submitter->uid), script, (int64_t)spec->rules.requeue,
                        (int64_t)tasks_are_in_order(&spec->tasks)));
    if (code_snapshot(spec))
        store_add_snapshot(store, id);
    for (size_t i = 0; i < spec->tags.count; i++)
        sql_write(store, sql_query(store, "INSERT INTO tags (spec, position, tag) VALUES (?, ?, ?)",
                                   "iit", id, (int64_t)i, spec->tags.items[i]));
    return (struct stored_spec){ id,
                                 submitter->uid,
                                 texts_put(store, needs_to_json(&spec->needs)),
                                 environment,
                                 spec->rules.begin_at,
                                 spec->priority,
                                 !spec->attached && !rules_are_set(&spec->rules) };
}

void store_add_job(struct store *store, const struct stored_spec *spec, int64_t id,
                   const struct task *task, enum job_state state, int64_t now)
{
    sql_write(store,
              sql_query(store,
                        "INSERT INTO jobs (id, spec, uid, priority, next, needs, plain, state,"
                        " attempt, submitted_at, task, item, environment, begin_at)"
                        " VALUES (?, ?, ?, ?, 0, ?, ?, ?, 0, ?, ?, ?, ?, ?)",
                        "iiiiiitintnn", id, spec->id, spec->uid, (int64_t)spec->priority,
                        spec->needs, (int64_t)spec->plain, job_state_name(state), now, task->number,
                        task->item, spec->environment, spec->begin_at ?: -1));
}

void store_edit_job(struct store *store, int64_t id, const struct needs *needs, int priority,
                    bool next)
{
    int64_t text = texts_put(store, needs_to_json(needs));
    sql_write(store,
              sql_query(store, "UPDATE jobs SET needs = ?, priority = ?, next = ? WHERE id = ?",
                        "iiii", text, (int64_t)priority, (int64_t)next, id));
}

void store_set_begin(struct store *store, int64_t id, int64_t at)
{
    sql_write(store,
              sql_query(store, "UPDATE jobs SET begin_at = ? WHERE id = ?", "ni", at ?: -1, id));
}

void store_rename_job(struct store *store, int64_t id, const char *name)
{
    sql_write(store, sql_query(store, "UPDATE jobs SET new_name = ? WHERE id = ?", "ti", name, id));
}

void store_set_canceller(struct store *store, int64_t id, int64_t uid)
{
    sql_write(store,
              sql_query(store, "UPDATE jobs SET cancelled_by = ? WHERE id = ?", "ni", uid, id));
}

void store_set_rules(struct store *store, int64_t submission, const struct rules *rules)
{
    static const char *const keys[] = { RULES_KEYS };
    int64_t old = sql_integer(
        store, sql_query(store, "SELECT extras FROM specs WHERE id = ?", "i", submission));
    json_t *extras = (old ? texts_get(store, old) : NULL) ?: json_object();
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        json_object_del(extras, keys[i]);
    json_object_update_new(extras, rules_to_json(rules));
    json_object_del(extras, "begin_at");
    int64_t text = texts_put(store, extras);
    sql_write(store,
              sql_query(store, "UPDATE specs SET extras = ? WHERE id = ?", "ii", text, submission));
    /* The first job speaks for them all, so one write also binds those that are over. */
    sql_write(store, sql_query(store, "UPDATE jobs SET plain = 0 WHERE id = ?", "i", submission));
}

void store_set_drains(struct store *store, const struct drains *drains)
{
    sql_write(store, sql_query(store, "DELETE FROM drains", ""));
    for (size_t i = 0; i < drains->count; i++)
        sql_write(store,
                  sql_query(store, "INSERT INTO drains (kind, name, reason) VALUES (?, ?, ?)",
                            "ttt", drain_kind_name(drains->items[i].kind), drains->items[i].name,
                            drains->items[i].reason));
}

void store_shift_times(struct store *store, int64_t step_ms, int64_t now)
{
    static const char *const updates[] = {
        ("UPDATE jobs SET submitted_at = max(1, submitted_at + ?1), ready_since = max(1, "
         "ready_since + ?1)"
         " WHERE ended_at IS NULL"),
        ("UPDATE attempts SET started_at = max(1, started_at + ?1), ended_at = max(1, ended_at + "
         "?1),"
         " paused_at = CASE WHEN paused_at THEN max(1, paused_at + ?1) ELSE 0 END"
         " WHERE job IN (SELECT id FROM jobs WHERE ended_at IS NULL)"),
        "UPDATE sendings SET sent_at = max(1, sent_at + ?1)",
        "UPDATE memos SET at = at + ?1",
        "UPDATE notices SET due_at = max(1, due_at + ?1)",
    };
    for (size_t i = 0; step_ms && i < COUNT_OF(updates); i++)
        sql_write(store, sql_query(store, updates[i], "i", step_ms));
    /* One that the step has passed over is now, since a job ages from its begin time. */
    if (step_ms)
        sql_write(store, sql_query(store,
                                   "UPDATE jobs SET begin_at = CASE WHEN begin_at + ?1 <= ?2"
                                   " THEN max(1, begin_at + ?1) ELSE max(begin_at, ?2) END"
                                   " WHERE ended_at IS NULL AND begin_at IS NOT NULL",
                                   "ii", step_ms, now));
}

void store_set_state(struct store *store, int64_t id, enum job_state state, int attempt,
                     const struct reason *reason, int64_t ready_since, int64_t ended_at)
{
    assert(job_state_is_final(state) == (ended_at != 0));
    sql_write(store, sql_query(store,
                               "UPDATE jobs SET state = ?, attempt = ?, reason_code = ?,"
                               " reason_text = ?, ready_since = ?, ended_at = ? WHERE id = ?",
                               "tittnni", job_state_name(state), (int64_t)attempt,
                               reason_code_name(reason->code), reason->code ? reason->text : NULL,
                               ready_since ?: -1, ended_at ?: -1, id));
}

void store_set_ready_since(struct store *store, int64_t id, int64_t since)
{
    sql_write(store,
              sql_query(store, "UPDATE jobs SET ready_since = ? WHERE id = ?", "ii", since, id));
}

void store_open_attempt(struct store *store, int64_t id, int attempt, const char *backend,
                        const char *handle, const struct grant *grant, int64_t now)
{
    int64_t granted = texts_put(store, grant_to_json(grant));
    sql_write(store, sql_query(store,
                               "INSERT INTO attempts (job, number, backend, handle, granted,"
                               " started_at) VALUES (?, ?, ?, ?, ?, ?)",
                               "iittii", id, (int64_t)attempt, backend, handle, granted, now));
}

void store_begin_preparing(struct store *store, int64_t id, int attempt)
{
    sql_write(store,
              sql_query(store, "UPDATE attempts SET hook_ms = NULL WHERE job = ? AND number = ?",
                        "ii", id, (int64_t)attempt));
}

/* Any pauses so far were timed from the old start. Their sum is kept. */
void store_end_preparing(struct store *store, int64_t id, int attempt, int64_t hook_ms)
{
    sql_write(store, sql_query(store, "DELETE FROM pauses WHERE job = ? AND attempt = ?", "ii", id,
                               (int64_t)attempt));
    sql_write(store, sql_query(store,
                               "UPDATE attempts SET hook_ms = ?1, started_at = started_at + ?1"
                               " WHERE job = ?2 AND number = ?3",
                               "iii", hook_ms, id, (int64_t)attempt));
}

void store_set_grant(struct store *store, int64_t id, int attempt, const struct grant *grant)
{
    int64_t granted = texts_put(store, grant_to_json(grant));
    sql_write(store,
              sql_query(store, "UPDATE attempts SET granted = ? WHERE job = ? AND number = ?",
                        "iii", granted, id, (int64_t)attempt));
}

void store_set_gpu_use(struct store *store, int64_t id, int attempt, const struct gpu_use *use)
{
    sql_write(store,
              sql_query(store,
                        "REPLACE INTO gpu_use (job, attempt, samples, busy_percents, mem_peak)"
                        " VALUES (?, ?, ?, ?, ?)",
                        "iiiin", id, (int64_t)attempt, use->samples, use->busy_percents,
                        use->mem_peak));
}

void store_set_outsiders(struct store *store, int64_t id, int attempt, json_t *list)
{
    int64_t text = texts_put(store, json_incref(list));
    sql_write(store,
              sql_query(store, "REPLACE INTO outsiders (job, attempt, list) VALUES (?, ?, ?)",
                        "iii", id, (int64_t)attempt, text));
}

void store_drop_attempt(struct store *store, int64_t id, int attempt)
{
    sql_write(store, sql_query(store, "DELETE FROM outsiders WHERE job = ? AND attempt = ?", "ii",
                               id, (int64_t)attempt));
    sql_write(store, sql_query(store, "DELETE FROM pauses WHERE job = ? AND attempt = ?", "ii", id,
                               (int64_t)attempt));
    sql_write(store, sql_query(store, "DELETE FROM attempts WHERE job = ? AND number = ?", "ii", id,
                               (int64_t)attempt));
}

void store_set_interruption(struct store *store, int64_t id, int attempt,
                            struct interruption interruption)
{
    pauses_note_end(store, id, attempt, interruption.paused_ms);
    sql_write(store, sql_query(store,
                               "UPDATE attempts SET preempted_for = ?, paused_at = ?, paused_ms = ?"
                               " WHERE job = ? AND number = ?",
                               "iiiii", interruption.for_job, interruption.paused_at,
                               interruption.paused_ms, id, (int64_t)attempt));
}

void store_set_claim(struct store *store, int64_t id, const struct grant *grant)
{
    int64_t claim = grant ? texts_put(store, grant_to_json(grant)) : -1;
    sql_write(store, sql_query(store, "UPDATE jobs SET claim = ? WHERE id = ?", "ni", claim, id));
}

void store_excuse_attempt(struct store *store, int64_t id, const struct needs *needs)
{
    int64_t text = texts_put(store, needs_to_json(needs));
    sql_write(store,
              sql_query(store, "UPDATE jobs SET excused = excused + 1, needs = ? WHERE id = ?",
                        "ii", text, id));
}

void store_set_memo(struct store *store, const struct memo *memo)
{
    if (!memo->value) {
        sql_write(store, sql_query(store, "DELETE FROM memos WHERE key = ?", "t", memo->key));
        return;
    }
    AUTO_STRBUF struct strbuf text = { 0 };
    json_write_compact(&text, memo->value);
    sql_write(store,
              sql_query(store,
                        "INSERT INTO memos (key, at, value) VALUES (?, ?, ?) ON CONFLICT (key)"
                        " DO UPDATE SET at = excluded.at, value = excluded.value",
                        "tit", memo->key, memo->at, text.data));
}
