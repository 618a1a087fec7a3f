/* The sizes of logs, by which each user's are kept within a limit. */
#include "store/sql.h"

void store_add_log(struct store *store, const struct stored_log *log)
{
    sql_write(store,
              sql_query(store, "INSERT INTO logs (uid, job, attempt, bytes) VALUES (?, ?, ?, ?)",
                        "iiii", log->uid, log->job, (int64_t)log->attempt, log->bytes));
}

int64_t store_log_bytes(struct store *store, int64_t uid)
{
    return sql_integer(store,
                       sql_query(store, "SELECT sum(bytes) FROM logs WHERE uid = ?", "i", uid));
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
