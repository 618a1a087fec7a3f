/* sql.h - statements and deduplicated text, private to this folder. */
#pragma once

#include <sqlite3.h>

#include "base/map.h"
#include "store/store.h"

struct store {
    sqlite3 *db;
    char *path;
    struct map statements;
    int64_t next_id, committed_id;
    struct id_range *staged; /* in order */
    size_t n_staged;
    int64_t command_text; /* the command that was last read, which a sweep's jobs share */
    struct strv command;
    int64_t environment_id; /* likewise */
    char *environment;
    bool opened;          /* from then on, every statement runs in a transaction */
    bool in_memory;       /* changes are never written */
    bool log_has_secrets; /* that have since been erased from the database */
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
/* Appends the first column of every row. */
void sql_collect(struct store *store, sqlite3_stmt *statement, struct ids *out);
/* Several statements, uncached. */
void sql_script(struct store *store, const char *sql);

static inline const char *sql_text(sqlite3_stmt *statement, int column)
{
    return (const char *)sqlite3_column_text(statement, column);
}

/* -1 for NULL. */
int64_t sql_figure(sqlite3_stmt *statement, int column);
/* Who cancelled a job with that reason and owner, by its column `cancelled_by`; or -1. */
int64_t sql_canceller(sqlite3_stmt *statement, int column, enum reason_code reason, int64_t owner);
enum job_state sql_state(struct store *store, sqlite3_stmt *statement, int column);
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

/* environments.c */

/* Moves the variables out of a spec's context and extras, either of which may be NULL, and stores
 * them for so many jobs. Returns the environment's number, or -1 if there is nothing to store. */
int64_t environments_take(struct store *store, json_t *context, json_t *extras, int64_t n_jobs);
/* The text of the context's array of variables. The caller frees it. */
char *environments_get(struct store *store, int64_t id);
/* A script may hold secrets too, so it is kept as an environment of one text, and is erased when
 * the last of its jobs loses its own. The caller frees the text. */
int64_t environments_put_script(struct store *store, const char *script, int64_t n_jobs);
char *environments_get_script(struct store *store, int64_t id);
/* Puts the services' values back, unless `id` is 0. */
void environments_give_to_services(struct store *store, int64_t id, json_t *extras);
/* Takes the job's away, and erases what no other job has. */
void environments_release(struct store *store, int64_t job);
/* The same for the first of so many jobs that were counted together, and are all being deleted. */
void environments_release_all(struct store *store, int64_t job, int64_t n_jobs);
/* Takes them out of the contexts of format 4. Copies may stay in the file until it is vacuumed, and
 * this table is there until then. */
void environments_migrate(struct store *store);
#define VACUUM_DUE "vacuum_due"

/* FNV-1a, from HASH_START. Part of the stored format. */
#define HASH_START UINT64_C(0xCBF29CE484222325)
uint64_t hash_more(uint64_t hash, const char *text);

/* use.c: if the attempt is stored as paused, records that pause, which brings the sum of its pauses
 * to `paused_ms`. */
void pauses_note_end(struct store *store, int64_t id, int number, int64_t paused_ms);

/* habits.c; 0 for none. */
struct habit_keys {
    int64_t of_command, of_name;
};

struct habit_keys habit_keys_of(const struct spec *spec, int64_t uid);
void habits_note_run(struct store *store, int64_t submission, struct past_run run);
/* Learns from an attempt how much memory its like will use. */
void habits_note_memory(struct store *store, int64_t likeness, const struct outcome *outcome);
