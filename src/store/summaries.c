#include "store/summaries.h"

#include <string.h>

#include "store/sql.h"

struct project {
    struct map_entry entry;
    int64_t needs;
    char *name;
};

struct reader {
    struct store *store;
    job_summary_fn *visit;
    void *context;
    struct map projects;
    sqlite3_stmt *tag; /* keeps step with the jobs; NULL after the last */
    /* Of the submission that is being read. */
    int64_t spec;
    struct strv tags;
};

static const char *project_of(struct reader *reader, int64_t needs)
{
    struct project *project = map_find_id(&reader->projects, needs);
    if (!project) {
        AUTO_JSON json_t *json = texts_get(reader->store, needs);
        project = xmalloc(sizeof *project);
        *project = (struct project){ .needs = needs, .name = json_get_text(json, "project") };
        map_add(&reader->projects, project, &project->needs, sizeof needs);
    }
    return project->name ?: DEFAULT_PROJECT;
}

static void next_tag(struct reader *reader)
{
    if (sql_row(reader->store, reader->tag))
        return;
    sql_done(&reader->tag);
    reader->tag = NULL;
}

static void enter_submission(struct reader *reader, int64_t id)
{
    reader->spec = id;
    strv_free(&reader->tags);
    for (int64_t spec; reader->tag && (spec = sqlite3_column_int64(reader->tag, 0)) <= reader->spec;
         next_tag(reader))
        if (spec == reader->spec)
            strv_add(&reader->tags, sql_text(reader->tag, 1));
}

static enum job_state state_named(const char *name)
{
    enum job_state state = JOB_DONE; /* as most are */
    for (int i = 1; i < JOB_STATE_COUNT && strcmp(name, job_state_name(state)) != 0; i++)
        state = (state + 1) % JOB_STATE_COUNT;
    return state;
}

enum { ID, SPEC, N_JOBS, NEEDS, STATE, ENDED, NEW_NAME, NAME, USER, COLUMNS };
#define SUMMARY_COLUMNS "jobs.id, spec, n_jobs, needs, state, ended_at, new_name, name, user"

static const char *text_of(sqlite3_value *value)
{
    return (const char *)sqlite3_value_text(value) ?: "";
}

static void on_row(sqlite3_context *call, int count, sqlite3_value **row)
{
    (void)count;
    struct reader *reader = sqlite3_user_data(call);
    int64_t spec = sqlite3_value_int64(row[SPEC]);
    struct job_summary job = {
        sqlite3_value_int64(row[ID]),
        { spec, spec + sqlite3_value_int64(row[N_JOBS]) - 1 },
        state_named(text_of(row[STATE])),
        sqlite3_value_int64(row[ENDED]),
        .user = text_of(row[USER]),
        .project = project_of(reader, sqlite3_value_int64(row[NEEDS])),
        .submitted_name = text_of(row[NAME]),
        .name = text_of(row[sqlite3_value_type(row[NEW_NAME]) == SQLITE_NULL ? NAME : NEW_NAME]),
        .tags = &reader->tags,
    };
    if (spec != reader->spec)
        enter_submission(reader, spec);
    reader->visit(reader->context, &job);
}

static void read_range(struct store *store, int64_t first, int64_t last)
{
    sql_integer(store,
                sql_query(store,
                          "SELECT 1 FROM jobs NOT INDEXED CROSS JOIN specs ON specs.id = spec"
                          " WHERE jobs.id BETWEEN ? AND ? AND summarize(" SUMMARY_COLUMNS ")",
                          "ii", first, last));
}

/* By a function that the query calls, as store_each_use() does. */
void store_each_summary(struct store *store, struct id_range ids, job_summary_fn *visit,
                        void *context)
{
    sql_script(store, "PRAGMA mmap_size = 2147418112"); /* which saves copying every page */
    struct reader reader = { store, visit, context,
                             .tag = sql_query(
                                 store, "SELECT spec, tag FROM tags ORDER BY spec, position", "") };
    next_tag(&reader);
    sqlite3_create_function(store->db, "summarize", COLUMNS, SQLITE_UTF8, &reader, on_row, NULL,
                            NULL);
    sqlite3_stmt *staged = sql_query(
        store, "SELECT first, last FROM staged WHERE last >= ? AND first <= ? ORDER BY first", "ii",
        ids.first, ids.last);
    for (; sql_row(store, staged); ids.first = sqlite3_column_int64(staged, 1) + 1)
        read_range(store, ids.first, sqlite3_column_int64(staged, 0) - 1);
    sql_done(&staged);
    read_range(store, ids.first, ids.last);
    sql_done(&reader.tag);
    sqlite3_create_function(store->db, "summarize", COLUMNS, SQLITE_UTF8, NULL, NULL, NULL, NULL);
    MAP_FOREACH(struct project, project, &reader.projects) {
        map_remove(&reader.projects, project);
        free(project->name);
        free(project);
    }
    strv_free(&reader.tags);
}
