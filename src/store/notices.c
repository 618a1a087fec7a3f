/* `--notify` commands that are due. */
#include "store/sql.h"

void store_add_notice(struct store *store, const struct notice *notice)
{
    sql_write(
        store,
        sql_query(store,
                  "INSERT INTO notices (name, job, uid, attempt, state, exit_code, reason, due_at)"
                  " VALUES (lower(hex(randomblob(8))), ?, ?, ?, ?, ?, ?, ?)",
                  "iiitnti", notice->job, notice->uid, (int64_t)notice->attempt,
                  job_state_name(notice->state), (int64_t)notice->exit_code, notice->reason.text,
                  notice->due_at));
}

bool store_next_notice(struct store *store, int64_t uid, int64_t after, struct notice *ret)
{
    enum { ID, NAME, JOB, ATTEMPT, STATE, EXIT_CODE, REASON, DUE };
    AUTO_SQL sqlite3_stmt *row =
        sql_query(store,
                  "SELECT id, name, job, attempt, state, exit_code, reason, due_at FROM notices"
                  " WHERE uid = ? AND id > ? ORDER BY id LIMIT 1",
                  "ii", uid, after);
    if (!sql_row(store, row))
        return false;
    *ret = (struct notice){ .id = sqlite3_column_int64(row, ID),
                            .job = sqlite3_column_int64(row, JOB),
                            .uid = uid,
                            .attempt = sqlite3_column_int(row, ATTEMPT),
                            .state = sql_state(store, row, STATE),
                            .exit_code = (int)sql_figure(row, EXIT_CODE),
                            .due_at = sqlite3_column_int64(row, DUE) };
    snprintf(ret->name, sizeof ret->name, "%s", sql_text(row, NAME));
    reason_set(&ret->reason, REASON_NONE, "%s", sql_text(row, REASON));
    return true;
}

void store_drop_notice(struct store *store, int64_t id)
{
    sql_write(store, sql_query(store, "DELETE FROM notices WHERE id = ?", "i", id));
}

void store_list_notified_users(struct store *store, struct ids *out)
{
    sql_collect(store, sql_query(store, "SELECT DISTINCT uid FROM notices", ""), out);
}
