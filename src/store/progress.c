/* The database's side of telling a backup from the latest, and a power cut from a shutdown. */
#include "store/sql.h"

struct progress store_load_progress(struct store *store)
{
    enum { CHANGES, CHANGED_AT, STAMP, BOOT, OPENED_AT };
    AUTO_SQL sqlite3_stmt *row =
        sql_query(store, "SELECT changes, changed_at, stamp, boot, opened_at FROM progress", "");
    if (!sql_row(store, row)) {
        sql_damaged(store, "its row of progress is missing");
        return (struct progress){ 0 };
    }
    struct progress progress = { sqlite3_column_int64(row, CHANGES),
                                 sqlite3_column_int64(row, CHANGED_AT),
                                 sqlite3_column_int64(row, STAMP), "",
                                 sqlite3_column_int64(row, OPENED_AT) };
    snprintf(progress.boot, sizeof progress.boot, "%s", sql_text(row, BOOT));
    return progress;
}

void store_set_progress(struct store *store, const struct progress *progress)
{
    sql_write(
        store,
        sql_query(
            store,
            "UPDATE progress SET changes = ?, changed_at = ?, stamp = ?, boot = ?, opened_at = ?",
            "iiiti", progress->changes, progress->changed_at, progress->stamp, progress->boot,
            progress->opened_at));
}

int64_t store_mark_unflushed(struct store *store, int64_t since)
{
    sql_write(store,
              sql_query(store,
                        "UPDATE attempts SET unflushed = 1 WHERE (job, number) IN"
                        " (SELECT id, attempt FROM jobs WHERE ended_at >= ? AND +state = 'done')",
                        "i", since));
    return sqlite3_changes(store->db);
}

int64_t store_count_held_for_restore(struct store *store)
{
    return sql_integer(
        store,
        sql_query(store, "SELECT count(*) FROM jobs WHERE state = 'held' AND reason_code = 'held'",
                  ""));
}
