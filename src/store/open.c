/* Opening, migrating, committing and closing. */
#include <inttypes.h>
#include <stdio.h>

#include "store/sql.h"

enum { APPLICATION_ID = 0x7473656C }; /* "tsel" */

/* The format's version is the number of these that have been applied. A released entry never
 * changes: add one. Times are milliseconds since 1970. */
static const char *const migrations[] = {
    /* JSON that many rows may share. */
    "CREATE TABLE texts (id INTEGER PRIMARY KEY, hash INTEGER NOT NULL, body TEXT NOT NULL);"
    "CREATE INDEX texts_by_hash ON texts (hash);"

    /* A spec has the id of the first of its jobs, which are numbered in a row. */
    "CREATE TABLE specs ("
    "  id INTEGER PRIMARY KEY, n_jobs INTEGER NOT NULL, key TEXT UNIQUE, user TEXT NOT NULL,"
    "  name TEXT NOT NULL, cwd TEXT NOT NULL, output TEXT, notifies INTEGER NOT NULL,"
    "  command INTEGER NOT NULL REFERENCES texts, context INTEGER REFERENCES texts,"
    "  extras INTEGER REFERENCES texts, client_pid INTEGER, client_start INTEGER);"

    "CREATE TABLE tags ("
    "  spec INTEGER NOT NULL REFERENCES specs, position INTEGER NOT NULL, tag TEXT NOT NULL,"
    "  PRIMARY KEY (spec, position)) WITHOUT ROWID;"

    /* AUTOINCREMENT, so that an id is never given twice, whatever is deleted. A job is `plain` if
     * this row is all that the scheduler needs to know of it. */
    "CREATE TABLE jobs ("
    "  id INTEGER PRIMARY KEY AUTOINCREMENT, spec INTEGER NOT NULL REFERENCES specs,"
    "  uid INTEGER NOT NULL, priority INTEGER NOT NULL, next INTEGER NOT NULL,"
    "  needs INTEGER NOT NULL REFERENCES texts, plain INTEGER NOT NULL,"
    "  state TEXT NOT NULL, attempt INTEGER NOT NULL, submitted_at INTEGER NOT NULL,"
    "  ended_at INTEGER, reason_code TEXT, reason_text TEXT, task INTEGER, item TEXT);"
    "CREATE INDEX jobs_by_state ON jobs (state);"
    "CREATE INDEX jobs_by_end ON jobs (ended_at);"

    "CREATE TABLE drains (kind TEXT NOT NULL, name TEXT NOT NULL, PRIMARY KEY (kind, name));"

    "CREATE TABLE attempts ("
    "  job INTEGER NOT NULL REFERENCES jobs, number INTEGER NOT NULL,"
    "  backend TEXT NOT NULL, handle TEXT, granted INTEGER NOT NULL REFERENCES texts,"
    "  started_at INTEGER NOT NULL, ended_at INTEGER, exit_code INTEGER, signal INTEGER,"
    "  reason_code TEXT, reason_text TEXT, cpu_ms INTEGER, mem_peak INTEGER,"
    "  PRIMARY KEY (job, number)) WITHOUT ROWID;",

    /* A spec with no identity runs as the daemon does. `logs` has those of ended attempts that are
     * in the state folder, oldest first. */
    "ALTER TABLE specs ADD COLUMN identity INTEGER REFERENCES texts;"
    "CREATE TABLE logs ("
    "  id INTEGER PRIMARY KEY, uid INTEGER NOT NULL, job INTEGER NOT NULL REFERENCES jobs,"
    "  attempt INTEGER NOT NULL, bytes INTEGER NOT NULL);"
    "CREATE INDEX logs_by_user ON logs (uid);"
    "ALTER TABLE drains ADD COLUMN reason TEXT;"
    "CREATE TABLE gpu_use ("
    "  job INTEGER NOT NULL REFERENCES jobs, attempt INTEGER NOT NULL, samples INTEGER NOT NULL,"
    "  busy_percents INTEGER NOT NULL, mem_peak INTEGER, PRIMARY KEY (job, attempt))"
    " WITHOUT ROWID;",

    /* A `claim` is a grant that is being cleared for a waiting job. `excused` counts the attempts
     * that used up no retry. */
    "ALTER TABLE jobs ADD COLUMN claim INTEGER REFERENCES texts;"
    "ALTER TABLE jobs ADD COLUMN excused INTEGER NOT NULL DEFAULT 0;"
    /* A `label` holds what a report needs of an ended attempt's job and grant. */
    "ALTER TABLE attempts ADD COLUMN label INTEGER REFERENCES texts;"
    "ALTER TABLE attempts ADD COLUMN mem_mean INTEGER;"
    "ALTER TABLE attempts ADD COLUMN gpu_permille INTEGER;"
    "ALTER TABLE attempts ADD COLUMN paused_ms INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE attempts ADD COLUMN paused_at INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE attempts ADD COLUMN preempted_for INTEGER NOT NULL DEFAULT 0;"
    /* The latest runs of a command, under a hash of it and under one of the name it was given. */
    "CREATE TABLE habits (key INTEGER PRIMARY KEY, runs TEXT NOT NULL);"
    "ALTER TABLE specs ADD COLUMN command_habit INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE specs ADD COLUMN name_habit INTEGER NOT NULL DEFAULT 0;"
    "CREATE TABLE recent_use ("
    "  project TEXT PRIMARY KEY, at INTEGER NOT NULL, cpus REAL NOT NULL, mem REAL NOT NULL,"
    "  gpus REAL NOT NULL) WITHOUT ROWID;"
    /* Its one row is the last job, in order of ending, whose files retention has removed. */
    "CREATE TABLE swept (ended_at INTEGER NOT NULL, job INTEGER NOT NULL);"
    "INSERT INTO swept VALUES (0, 0);"
    "CREATE INDEX logs_by_job ON logs (job);",

    /* Attempts that have been sent to other engines, until nothing of them is left there. */
    "CREATE TABLE sendings ("
    "  name TEXT PRIMARY KEY, job INTEGER NOT NULL REFERENCES jobs, attempt INTEGER NOT NULL,"
    "  engine INTEGER NOT NULL REFERENCES texts, sent_at INTEGER NOT NULL, engine_id TEXT,"
    "  stopping INTEGER NOT NULL, ended INTEGER NOT NULL);"
    /* Tells this state folder's jobs from others' there. */
    "CREATE TABLE installation (id TEXT NOT NULL);"
    "INSERT INTO installation VALUES (lower(hex(randomblob(4))));",

    /* See environments.c. A spec's context no longer has its `env`. */
    "CREATE TABLE variable_texts (id INTEGER PRIMARY KEY, body BLOB NOT NULL);"
    "CREATE TABLE variables ("
    "  id INTEGER PRIMARY KEY REFERENCES variable_texts, hash INTEGER NOT NULL,"
    "  uses INTEGER NOT NULL);"
    "CREATE INDEX variables_by_hash ON variables (hash);"
    "CREATE TABLE environments ("
    "  id INTEGER PRIMARY KEY, hash INTEGER NOT NULL, variables TEXT NOT NULL,"
    "  uses INTEGER NOT NULL);"
    "CREATE INDEX environments_by_hash ON environments (hash);"
    "ALTER TABLE jobs ADD COLUMN environment INTEGER REFERENCES environments;"
    "CREATE INDEX jobs_to_erase ON jobs (ended_at)"
    "  WHERE environment IS NOT NULL AND ended_at IS NOT NULL;"
    /* The UUIDs of a spec's jobs are made from its `seed`. */
    "ALTER TABLE specs ADD COLUMN seed BLOB;"
    "UPDATE specs SET seed = randomblob(16);"
    /* How much memory to expect of the jobs of specs with this `likeness`. */
    "ALTER TABLE specs ADD COLUMN likeness INTEGER NOT NULL DEFAULT 0;"
    "UPDATE specs SET likeness = command_habit;"
    "CREATE TABLE expected_memory (likeness INTEGER PRIMARY KEY, bytes INTEGER NOT NULL);"
    "CREATE TABLE notices ("
    "  id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL,"
    "  job INTEGER NOT NULL REFERENCES jobs, uid INTEGER NOT NULL, attempt INTEGER NOT NULL,"
    "  state TEXT NOT NULL, exit_code INTEGER, reason TEXT NOT NULL, due_at INTEGER NOT NULL);"
    "CREATE INDEX notices_by_user ON notices (uid);"
    "CREATE INDEX notices_by_job ON notices (job);"
    /* Its one row is a struct progress. */
    "CREATE TABLE progress ("
    "  changes INTEGER NOT NULL, changed_at INTEGER NOT NULL, stamp INTEGER NOT NULL,"
    "  boot TEXT NOT NULL, opened_at INTEGER NOT NULL);"
    "INSERT INTO progress VALUES (0, 0, 0, '', 0);"
    /* See staging.c. */
    "CREATE TABLE staged (first INTEGER PRIMARY KEY, last INTEGER NOT NULL);"
    "ALTER TABLE attempts ADD COLUMN unflushed INTEGER NOT NULL DEFAULT 0;"
    "CREATE INDEX jobs_held_for_restore ON jobs (state) WHERE reason_code = 'held';"
    /* Since when it has waited for room, unless that is since it was submitted. */
    "ALTER TABLE jobs ADD COLUMN ready_since INTEGER;"
    /* See model/memo.h. */
    "CREATE TABLE memos (key TEXT NOT NULL UNIQUE, at INTEGER NOT NULL, value TEXT NOT NULL);"
    "INSERT INTO memos SELECT 'project:' || project, at, printf('[%.15g,%.15g,%.15g]', cpus, mem, "
    "gpus)"
    "  FROM recent_use;"
    "DROP TABLE recent_use;"
    /* The processes that used an attempt's cards from outside, as a JSON array. */
    "CREATE TABLE outsiders ("
    "  job INTEGER NOT NULL REFERENCES jobs, attempt INTEGER NOT NULL,"
    "  list INTEGER NOT NULL REFERENCES texts, PRIMARY KEY (job, attempt)) WITHOUT ROWID;"
    /* A `script` is an environment of one text, and is there while its jobs have theirs. `requeue`
     * is an enum requeue_rule. Tasks are `in_order` if their numbers rise with their ids. */
    "ALTER TABLE specs ADD COLUMN script INTEGER;"
    "ALTER TABLE specs ADD COLUMN requeue INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE specs ADD COLUMN in_order INTEGER NOT NULL DEFAULT 0;"
    "CREATE INDEX jobs_by_task ON jobs (spec, task) WHERE task IS NOT NULL;"
    "ALTER TABLE jobs ADD COLUMN begin_at INTEGER;"
    /* In place of the spec's name; and whoever cancelled it, if that was not its owner. */
    "ALTER TABLE jobs ADD COLUMN new_name TEXT;"
    "ALTER TABLE jobs ADD COLUMN cancelled_by INTEGER;"
    "ALTER TABLE attempts ADD COLUMN script_changed INTEGER NOT NULL DEFAULT 0;"
    /* How long the before_job hook took, before `started_at`; NULL until it has passed. */
    "ALTER TABLE attempts ADD COLUMN hook_ms INTEGER DEFAULT 0;"
    /* See model/outside.h. */
    "CREATE TABLE outside_use ("
    "  id INTEGER PRIMARY KEY, uid INTEGER NOT NULL, user TEXT NOT NULL, project TEXT NOT NULL,"
    "  card TEXT NOT NULL, model TEXT NOT NULL, fraction INTEGER NOT NULL,"
    "  started_at INTEGER NOT NULL, ended_at INTEGER NOT NULL, going_on INTEGER NOT NULL,"
    "  pid INTEGER NOT NULL, process TEXT NOT NULL);"
    "CREATE INDEX outside_use_going_on ON outside_use (going_on) WHERE going_on;"
    /* See use.c. A pause begins `after_ms` into its attempt. */
    "CREATE TABLE pauses ("
    "  job INTEGER NOT NULL REFERENCES jobs, attempt INTEGER NOT NULL, after_ms INTEGER NOT NULL,"
    "  length_ms INTEGER NOT NULL, PRIMARY KEY (job, attempt, after_ms)) WITHOUT ROWID;"
    "CREATE TABLE prices (since INTEGER PRIMARY KEY, list INTEGER NOT NULL REFERENCES texts);"
    /* See bookings.h. The keys are those of the requests that made it and cancelled it. */
    "CREATE TABLE bookings ("
    "  id INTEGER PRIMARY KEY, name TEXT NOT NULL COLLATE NOCASE, body TEXT NOT NULL,"
    "  over_at INTEGER NOT NULL, cancelled_at INTEGER NOT NULL, key TEXT UNIQUE,"
    "  cancel_key TEXT UNIQUE);"
    "CREATE INDEX bookings_by_end ON bookings (over_at);"
    "CREATE TABLE drain_origins ("
    "  kind TEXT NOT NULL, name TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (kind, name));"
    /* See snapshots.h. */
    "CREATE TABLE snapshots ("
    "  spec INTEGER PRIMARY KEY REFERENCES specs, kept INTEGER NOT NULL,"
    "  ended_at INTEGER NOT NULL, due_at INTEGER NOT NULL);"
    "CREATE INDEX snapshots_by_due ON snapshots (due_at);",
};

enum { FORMAT_WITH_ENVIRONMENTS = 5 };

static int64_t read_integer(struct store *store, const char *sql)
{
    return sql_integer(store, sql_query(store, sql, ""));
}

static void migrate_to(struct store *store, int64_t version)
{
    AUTO_FREE char *commit =
        xasprintf("PRAGMA application_id = %d; PRAGMA user_version = %" PRId64 "; COMMIT",
                  APPLICATION_ID, version);
    sql_script(store, "BEGIN");
    sql_script(store, migrations[version - 1]);
    if (version == FORMAT_WITH_ENVIRONMENTS)
        environments_migrate(store);
    sql_script(store, commit);
}

static int migrate(struct store *store, struct error *err)
{
    const int64_t newest = COUNT_OF(migrations);
    int64_t version = read_integer(store, "PRAGMA user_version");
    if (read_integer(store, "PRAGMA application_id") != APPLICATION_ID &&
        read_integer(store, "SELECT count(*) FROM sqlite_master") != 0)
        sql_damaged(store, "it is some other program's");
    if (!store->failed && (version > newest || version < 0))
        return error_set(err, EPROTO,
                         "%s is in format %" PRId64 ", but tessel " TESSEL_VERSION
                         " reads formats up to %" PRId64 "; use the newer release that wrote it",
                         store->path, version, newest);

    sql_script(store, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL");
    sql_script(store, "PRAGMA cache_size = -1000"); /* KiB, which an idle daemon keeps */
    sql_script(store, "PRAGMA secure_delete = ON");
    if (store->in_memory && version < newest)
        sql_disk_failed(store, "it is yet to be migrated");
    while (version < newest)
        migrate_to(store, ++version);
    if (!store->in_memory &&
        read_integer(store, "SELECT count(*) FROM sqlite_master WHERE name = '" VACUUM_DUE "'"))
        sql_script(store, "VACUUM; DROP TABLE " VACUUM_DUE);
    /* The last daemon may have died between erasing some and clearing the log. */
    store->log_has_secrets = true;
    store->next_id = read_integer(store, "SELECT seq FROM sqlite_sequence WHERE name = 'jobs'") + 1;
    store->opened = true;
    return store_commit(store, err);
}

static int check_format(struct store *store, struct error *err)
{
    if (read_integer(store, "PRAGMA user_version") != COUNT_OF(migrations) && !store->failed)
        return error_set(
            err, EPROTO,
            "%s is not in this release's format; restart the daemon with `tessel daemon stop`",
            store->path);
    store->opened = true;
    return store_commit(store, err);
}

static int keep_path(sqlite3_vfs *layer, const char *path, int size, char *out)
{
    (void)layer;
    return snprintf(out, (size_t)size, "%s", path) < size ? SQLITE_OK : SQLITE_CANTOPEN;
}

/* Names SQLite's usual file layer, changed so that a relative path stays so. SQLite refuses paths
 * over 512 bytes, counted after it has made them absolute and resolved their links. */
static const char *file_layer(void)
{
    static sqlite3_vfs layer;
    if (!layer.zName) {
        sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0); /* which takes a lock for each allocation */
        layer = *sqlite3_vfs_find(NULL);
        layer.zName = "tessel";
        layer.xFullPathname = keep_path;
        sqlite3_vfs_register(&layer, 0);
    }
    return layer.zName;
}

enum access { ACCESS_READ, ACCESS_WRITE, ACCESS_IN_MEMORY };

/* Somebody may be looking in with the sqlite3 shell. */
enum { BUSY_PATIENCE_MS = 5000 };

static int open_with(const char *file, const char *shown_as, enum access access, struct store **ret,
                     struct error *err)
{
    static const int flags[] = { [ACCESS_READ] = SQLITE_OPEN_READONLY,
                                 [ACCESS_WRITE] = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE,
                                 [ACCESS_IN_MEMORY] = SQLITE_OPEN_READWRITE };
    struct store *store = xcalloc(1, sizeof *store);
    store->path = xstrdup(shown_as);
    int result = 0;
    if (sqlite3_open_v2(file, &store->db, flags[access] | SQLITE_OPEN_NOMUTEX, file_layer()) !=
        SQLITE_OK)
        result = error_set(err, EIO, "cannot open the job database %s: %s", shown_as,
                           sqlite3_errmsg(store->db));
    if (result == 0) {
        sqlite3_busy_timeout(store->db, BUSY_PATIENCE_MS);
        /* Under an exclusive lock, the log's index is in memory too. */
        store->in_memory = access == ACCESS_IN_MEMORY;
        if (store->in_memory)
            sql_script(store, "PRAGMA locking_mode = EXCLUSIVE; PRAGMA cache_spill = OFF; PRAGMA "
                              "temp_store = MEMORY");
        result = (access == ACCESS_READ ? check_format : migrate)(store, err);
    }
    if (result < 0)
        store_close(store);
    else
        *ret = store;
    return result;
}

int store_open(const char *file, const char *shown_as, struct store **ret, struct error *err)
{
    return open_with(file, shown_as, ACCESS_WRITE, ret, err);
}

int store_open_in_memory(const char *file, const char *shown_as, struct store **ret,
                         struct error *err)
{
    return open_with(file, shown_as, ACCESS_IN_MEMORY, ret, err);
}

int store_open_to_read(const char *file, struct store **ret, struct error *err)
{
    return open_with(file, file, ACCESS_READ, ret, err);
}

int store_commit(struct store *store, struct error *err)
{
    if (!store->in_memory && !sqlite3_get_autocommit(store->db))
        read_integer(store, "COMMIT");
    if (store->failed) {
        *err = store->failure;
        return error_result(err);
    }
    store->committed_id = store->next_id;
    return 0;
}

bool store_clear_log(struct store *store)
{
    if (!store->log_has_secrets)
        return true;
    if (store->failed || !sqlite3_get_autocommit(store->db))
        return false;
    sqlite3_busy_timeout(store->db, 0);
    store->log_has_secrets = sqlite3_wal_checkpoint_v2(store->db, NULL, SQLITE_CHECKPOINT_TRUNCATE,
                                                       NULL, NULL) != SQLITE_OK;
    sqlite3_busy_timeout(store->db, BUSY_PATIENCE_MS);
    return !store->log_has_secrets;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    sql_forget_statements(store);
    /* A database that is refused stays as it is; on a full disk, the log's room is all there is. */
    if (store->db && (store->failed || !store->opened || store->in_memory))
        sqlite3_db_config(store->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_close(store->db);
    free(store->path);
    free(store->staged);
    strv_free(&store->command);
    free(store->environment);
    free(store);
}
