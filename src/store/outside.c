#include "store/outside.h"

#include <stdio.h>

#include "store/sql.h"

#define COLUMNS                                                                                    \
    "uid, user, project, card, model, fraction, started_at, ended_at, going_on, pid, process"

int64_t store_put_outside_use(struct store *store, int64_t row, const struct outside_stretch *use)
{
    return sql_write(store,
                     sql_query(store,
                               "REPLACE INTO outside_use (id, " COLUMNS
                               ") VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                               "nittttiiiiit", row ?: -1, use->uid, use->user, use->project,
                               use->card, use->model, use->fraction, use->started_at, use->ended_at,
                               (int64_t)use->going_on, (int64_t)use->pid, use->process));
}

#define READ_TEXT(field, row, column)                                                              \
    (void)snprintf(field, sizeof(field), "%s", sql_text(row, column) ?: "")

static struct outside_stretch read_use(sqlite3_stmt *row)
{
    struct outside_stretch use = { .uid = sqlite3_column_int64(row, 0),
                                   .fraction = sqlite3_column_int64(row, 5),
                                   .started_at = sqlite3_column_int64(row, 6),
                                   .ended_at = sqlite3_column_int64(row, 7),
                                   .going_on = sqlite3_column_int(row, 8),
                                   .pid = sqlite3_column_int(row, 9) };
    READ_TEXT(use.user, row, 1);
    READ_TEXT(use.project, row, 2);
    READ_TEXT(use.card, row, 3);
    READ_TEXT(use.model, row, 4);
    READ_TEXT(use.process, row, 10);
    return use;
}

void store_end_outside_uses(struct store *store, struct outside_stretches *out)
{
    AUTO_SQL sqlite3_stmt *row =
        sql_query(store, "SELECT " COLUMNS " FROM outside_use WHERE going_on", "");
    while (sql_row(store, row)) {
        struct outside_stretch use = read_use(row);
        use.going_on = false;
        APPEND(out->items, out->count) = use;
    }
    if (out->count)
        sql_write(store,
                  sql_query(store, "UPDATE outside_use SET going_on = 0 WHERE going_on", ""));
}

void store_each_outside_use(struct store *store, int64_t since, int64_t now, outside_use_fn *visit,
                            void *context)
{
    AUTO_SQL sqlite3_stmt *row =
        sql_query(store,
                  "SELECT " COLUMNS " FROM outside_use"
                  " WHERE fraction AND (going_on OR ended_at >= ?) ORDER BY started_at, id",
                  "i", since);
    while (sql_row(store, row)) {
        struct outside_stretch use = read_use(row);
        /* A row that is older than that is not being kept up, as when the disk is full. */
        if (use.going_on && now - use.ended_at <= 2 * OUTSIDE_USE_STORED_EVERY_MS)
            use.ended_at = MAX(use.ended_at, now);
        if (use.ended_at >= since)
            visit(context, &use);
    }
}
