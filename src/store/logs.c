/* The sizes of logs, by which old ones are removed. */
#include "store/sql.h"

void store_add_log(struct store *store, const struct stored_log *log)
{
    sql_write(store,
              sql_query(store, "INSERT INTO logs (uid, job, attempt, bytes) VALUES (?, ?, ?, ?)",
                        "iiii", log->uid, log->job, (int64_t)log->attempt, log->bytes));
}

int64_t store_log_bytes(struct store *store, int64_t uid)
{
    return sql_integer(
        store, uid < 0 ? sql_query(store, "SELECT sum(bytes) FROM logs", "")
                       : sql_query(store, "SELECT sum(bytes) FROM logs WHERE uid = ?", "i", uid));
}

bool store_take_oldest_log(struct store *store, int64_t uid, struct stored_log *ret)
{
    enum { ID, JOB, ATTEMPT, BYTES };
    AUTO_SQL sqlite3_stmt *row = sql_query(
        store, "SELECT id, job, attempt, bytes FROM logs WHERE uid = ? ORDER BY id LIMIT 2", "i",
        uid);
    if (!sql_row(store, row))
        return false;
    int64_t id = sqlite3_column_int64(row, ID);
    *ret =
        (struct stored_log){ uid, sqlite3_column_int64(row, JOB), sqlite3_column_int(row, ATTEMPT),
                             sqlite3_column_int64(row, BYTES) };
    if (!sql_row(store, row))
        return false;
    sql_write(store, sql_query(store, "DELETE FROM logs WHERE id = ?", "i", id));
    return true;
}

static int64_t bytes_of_job(struct store *store, int64_t id)
{
    return sql_integer(store,
                       sql_query(store, "SELECT sum(bytes) FROM logs WHERE job = ?", "i", id));
}

/* In two steps, as many jobs may have ended at once, and the index serves only one range. */
static sqlite3_stmt *query_after(struct store *store, const struct ended_job *job, bool at_once)
{
    if (at_once)
        return sql_query(store,
                         "SELECT ended_at, id, attempt, uid FROM jobs WHERE ended_at = ? AND id > "
                         "? ORDER BY id LIMIT 1",
                         "ii", job->ended_at, job->id);
    return sql_query(store,
                     "SELECT ended_at, id, attempt, uid FROM jobs WHERE ended_at > ? ORDER BY "
                     "ended_at, id LIMIT 1",
                     "i", job->ended_at);
}

bool store_next_unswept(struct store *store, struct ended_job *job)
{
    enum { ENDED, ID, ATTEMPT, UID };
    if (!job->id) {
        job->ended_at = sql_integer(store, sql_query(store, "SELECT ended_at FROM swept", ""));
        job->id = sql_integer(store, sql_query(store, "SELECT job FROM swept", ""));
    }
    for (int at_once = true; at_once >= false; at_once--) {
        AUTO_SQL sqlite3_stmt *row = query_after(store, job, at_once);
        if (!sql_row(store, row))
            continue;
        *job = (struct ended_job){ sqlite3_column_int64(row, ENDED), sqlite3_column_int64(row, ID),
                                   sqlite3_column_int(row, ATTEMPT), sqlite3_column_int64(row, UID),
                                   bytes_of_job(store, sqlite3_column_int64(row, ID)) };
        return true;
    }
    return false;
}

int64_t store_mark_swept(struct store *store, const struct ended_job *job)
{
    int64_t before = bytes_of_job(store, job->id);
    sql_write(store, sql_query(store, "DELETE FROM logs WHERE job = ? AND attempt <= ?", "ii",
                               job->id, (int64_t)job->attempts));
    sql_write(store, sql_query(store, "UPDATE swept SET ended_at = ?, job = ?", "ii", job->ended_at,
                               job->id));
    return before - bytes_of_job(store, job->id);
}

void store_mark_unswept(struct store *store, int64_t ended_at)
{
    sql_write(store,
              sql_query(store, "UPDATE swept SET ended_at = ?1, job = 0 WHERE ended_at >= ?1", "i",
                        ended_at));
}
