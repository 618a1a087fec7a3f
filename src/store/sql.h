/* sql.h - statements and deduplicated text, private to this folder. */
#pragma once

#include <sqlite3.h>

#include "base/map.h"
#include "store/store.h"

struct store {
    sqlite3 *db;
    char *path;
    struct map statements;
    int64_t next_id, written_id, committed_id;
    bool opened; /* from then on, every statement runs in a transaction */
    bool failed;
    struct error failure; /* the first */
};

/* A cached statement, with its parameters bound in order: in `types`, 'i' takes an int64_t, 'n' the
 * same but NULL if negative, and 't' text or NULL. Text must outlive the statement's use. Gives
 * NULL once the store has failed, which the other calls accept. */
sqlite3_stmt *sql_query(struct store *store, const char *sql, const char *types, ...);

/* Steps to the next row. */
bool sql_row(struct store *store, sqlite3_stmt *statement);
void sql_done(sqlite3_stmt **statement);
#define AUTO_SQL AUTO(sql_done)

/* Runs a statement that changes something. Returns the last rowid. */
int64_t sql_write(struct store *store, sqlite3_stmt *statement);
/* The first column of the first row, or 0. */
int64_t sql_integer(struct store *store, sqlite3_stmt *statement);
/* Several statements, uncached. */
void sql_script(struct store *store, const char *sql);

static inline const char *sql_text(sqlite3_stmt *statement, int column)
{
    return (const char *)sqlite3_column_text(statement, column);
}

/* -1 for NULL. */
int64_t sql_figure(sqlite3_stmt *statement, int column);
/* NULL if it is not JSON. */
json_t *sql_json(sqlite3_stmt *statement, int column);

/* Records that stored data makes no sense. */
void sql_damaged(struct store *store, const char *what);
void sql_disk_failed(struct store *store, const char *cause);
void sql_forget_statements(struct store *store);

/* Equal JSON is stored once. Consumes `value`, and returns its number. */
int64_t texts_put(struct store *store, json_t *value);
json_t *texts_get(struct store *store, int64_t id);
/* The caller frees it. */
char *texts_get_raw(struct store *store, int64_t id);

/* FNV-1a, from HASH_START. Part of the stored format. */
#define HASH_START UINT64_C(0xCBF29CE484222325)
uint64_t hash_more(uint64_t hash, const char *text);

/* habits.c; 0 for none. */
struct habit_keys {
    int64_t of_command, of_name;
};

struct habit_keys habit_keys_of(const struct spec *spec, int64_t uid);
void habits_note_run(struct store *store, int64_t submission, struct past_run run);
