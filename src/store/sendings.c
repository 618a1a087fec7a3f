/* Attempts on other engines. */
#include "store/sql.h"

void store_put_sending(struct store *store, const struct sending *sending)
{
    int64_t engine = texts_put(store, json_incref(sending->engine));
    sql_write(store, sql_query(store,
                               "REPLACE INTO sendings (name, job, attempt, engine, sent_at, "
                               "engine_id, stopping, ended) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                               "tiiiitii", sending->name, sending->job, (int64_t)sending->attempt,
                               engine, sending->sent_at, sending->engine_id,
                               (int64_t)sending->stopping, (int64_t)sending->over));
}

void store_drop_sending(struct store *store, const char *name)
{
    sql_write(store, sql_query(store, "DELETE FROM sendings WHERE name = ?", "t", name));
}

void store_each_sending(struct store *store, sending_fn *visit, void *context)
{
    enum { NAME, JOB, ATTEMPT, ENGINE, SENT, ID, STOPPING, OVER };
    AUTO_SQL sqlite3_stmt *row = sql_query(store,
                                           "SELECT name, job, attempt, engine, sent_at, engine_id, "
                                           "stopping, ended FROM sendings ORDER BY job",
                                           "");
    while (sql_row(store, row))
        visit(context,
              (struct sending){ xstrdup(sql_text(row, NAME)), sqlite3_column_int64(row, JOB),
                                sqlite3_column_int(row, ATTEMPT),
                                texts_get(store, sqlite3_column_int64(row, ENGINE)),
                                sqlite3_column_int64(row, SENT),
                                xstrdup((const char *)sqlite3_column_text(row, ID)),
                                sqlite3_column_int(row, STOPPING), sqlite3_column_int(row, OVER) });
}

char *store_installation(struct store *store)
{
    AUTO_SQL sqlite3_stmt *row = sql_query(store, "SELECT id FROM installation", "");
    return xstrdup(sql_row(store, row) ? sql_text(row, 0) : "");
}

json_t *attempt_remote_json(const struct attempt_record *attempt)
{
    return attempt && attempt->handle && *attempt->handle == '{'
               ? json_loads(attempt->handle, 0, NULL)
               : NULL;
}
