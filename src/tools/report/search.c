#include "tools/report/search.h"

#include <string.h>
#include <strings.h>

enum { LIMIT_DEFAULT = 50, LIMIT_MAX = 200, OFFSET_MAX = 100000, SORT_MAX_BYTES = 16 };

static int read_sort(const char *text, struct search *ret, struct error *err)
{
    static const char *const names[] = { "id", "name", "user", "project", "state", "ended" };
    ret->descending = *text == '-';
    for (ret->sort = 0; ret->sort < COUNT_OF(names); ret->sort++)
        if (strcasecmp(text + ret->descending, names[ret->sort]) == 0)
            return 0;
    return error_set(
        err, EINVAL,
        "jobs sort by id, name, user, project, state or ended; put '-' first to go backwards");
}

int search_read(const json_t *params, struct search *ret, struct error *err)
{
    AUTO_FREE char *words = NULL;
    AUTO_FREE char *sort = NULL;
    ret->limit = LIMIT_DEFAULT;
    if (json_read_text(params, "q", SEARCH_MAX_BYTES, &words, err) < 0 ||
        json_read_text(params, "sort", SORT_MAX_BYTES, &sort, err) < 0 ||
        json_read_bool(params, "fold", &ret->fold, err) < 0 ||
        json_read_int(params, "sweep", 1, JOB_ID_MAX, &ret->sweep, err) < 0 ||
        json_read_int(params, "offset", 0, OFFSET_MAX, &ret->offset, err) < 0 ||
        json_read_int(params, "limit", 1, LIMIT_MAX, &ret->limit, err) < 0 ||
        read_sort(sort ?: "-id", ret, err) < 0)
        return error_result(err);
    return words_parse(words ?: "", &ret->words, err);
}

void search_free(struct search *search)
{
    words_free(search->words);
}

/* A job, or those of a sweep that match, of which `id` is the first. */
struct row {
    int64_t id, matched;
    bool is_named;  /* by its id, so it comes first */
    char *text;     /* what it sorts by, if that is text */
    int64_t number; /* or else */
    /* For a sweep. */
    struct id_range submission;
    char *name;
    int64_t states[JOB_STATE_COUNT]; /* of all its tasks, matched or not */
};

struct finder {
    const struct search *search;
    struct row sweep; /* that is being read */
    /* The first so far: up to twice as many as reach the end of the page, before half are dropped.
     */
    struct row *rows;
    size_t count, keep;
    int64_t total;
};

static int compare_rows(const void *left, const void *right, void *argument)
{
    const struct row *a = left, *b = right;
    const struct search *search = argument;
    int order =
        a->text ? strcasecmp(a->text, b->text) : (a->number > b->number) - (a->number < b->number);
    return b->is_named - a->is_named ?: (search->descending ? -order : order) ?: (a->id < b->id) - (a->id > b->id);
}

static void row_free(struct row *row)
{
    free(row->text);
    free(row->name);
}

static void keep_first(struct finder *finder, size_t keep)
{
    if (finder->count)
        qsort_r(finder->rows, finder->count, sizeof *finder->rows, compare_rows,
                (void *)finder->search);
    while (finder->count > keep)
        row_free(&finder->rows[--finder->count]);
}

/* Takes what the row owns. */
static void offer(struct finder *finder, struct row *row)
{
    bool was_cut = finder->total++ >= 2 * (int64_t)finder->keep;
    if (was_cut && compare_rows(row, &finder->rows[finder->keep - 1], (void *)finder->search) > 0) {
        row_free(row);
        return;
    }
    finder->rows[finder->count++] = *row;
    if (finder->count == 2 * finder->keep)
        keep_first(finder, finder->keep);
}

/* What is going on sorts first, and then what went wrong. An unfinished job ends last. */
static int64_t sort_number(const struct search *search, const struct job_summary *job)
{
    static const int ranks[JOB_STATE_COUNT] = {
        [JOB_RUNNING] = 0, [JOB_PAUSED] = 1,    [JOB_PENDING] = 2, [JOB_HELD] = 3,
        [JOB_FAILED] = 4,  [JOB_CANCELLED] = 5, [JOB_DONE] = 6
    };
    return search->sort == SORT_STATE   ? ranks[job->state]
           : search->sort == SORT_ENDED ? job->ended_at ?: INT64_MAX
                                        : job->id;
}

static void add_to_row(const struct search *search, const struct job_summary *job, struct row *row)
{
    int64_t number = sort_number(search, job);
    if (row->matched++) {
        row->number =
            search->sort == SORT_ENDED ? MAX(row->number, number) : MIN(row->number, number);
        return;
    }
    row->id = job->id;
    row->number = number;
    row->text = xstrdup(search->sort == SORT_NAME      ? job->name
                        : search->sort == SORT_USER    ? job->user
                        : search->sort == SORT_PROJECT ? job->project
                                                       : NULL);
}

static void close_sweep(struct finder *finder)
{
    if (finder->sweep.matched)
        offer(finder, &finder->sweep);
    else
        row_free(&finder->sweep);
    finder->sweep = (struct row){ 0 };
}

/* Whether it has its sweep's name, with anything in the place of the placeholders. */
static bool keeps_its_name(const struct job_summary *job)
{
    const char *pattern = job->submitted_name, *open = strchr(pattern, '{'),
               *close = strrchr(pattern, '}');
    if (!open || !close)
        return strcmp(job->name, pattern) == 0;
    size_t length = strlen(job->name), end = strlen(close + 1);
    return strncmp(job->name, pattern, (size_t)(open - pattern)) == 0 && length >= end &&
           strcmp(job->name + length - end, close + 1) == 0;
}

/* A task that has been renamed, or is asked for by its id, keeps a row of its own. */
static void visit(void *argument, const struct job_summary *job)
{
    struct finder *finder = argument;
    const struct search *search = finder->search;
    bool folds = search->fold && job->submission.last > job->submission.first;
    if (search->sweep && job->submission.first != search->sweep)
        return;
    if (folds && finder->sweep.submission.first != job->submission.first) {
        close_sweep(finder);
        finder->sweep.submission = job->submission;
        finder->sweep.name = xstrdup(job->submitted_name);
    }
    finder->sweep.states[job->state] += folds;
    if (!words_match(search->words, job))
        return;
    bool is_named = words_name_id(search->words, job->id);
    if (folds && !is_named && keeps_its_name(job)) {
        add_to_row(search, job, &finder->sweep);
        return;
    }
    struct row row = { .is_named = is_named };
    add_to_row(search, job, &row);
    offer(finder, &row);
}

static json_t *row_json(const struct row *row)
{
    if (row->matched == 1)
        return json_pack("{sI}", "id", (json_int_t)row->id);
    json_t *states = json_object();
    for (enum job_state state = 0; state < JOB_STATE_COUNT; state++)
        json_object_set_new(states, job_state_name(state), json_integer(row->states[state]));
    return json_pack("{sI s{sI sI so sI so}}", "id", (json_int_t)row->id, "sweep", "id",
                     (json_int_t)row->submission.first, "last_id", (json_int_t)row->submission.last,
                     "name", json_from_text(row->name), "matched", (json_int_t)row->matched,
                     "counts", states);
}

json_t *search_run(struct store *store, const struct search *search)
{
    size_t keep = (size_t)(search->offset + search->limit);
    AUTO_FREE struct row *rows = xcalloc(2 * keep, sizeof *rows);
    struct finder finder = { search, .rows = rows, .keep = keep };
    store_each_summary(
        store,
        (struct id_range){ search->sweep, search->sweep ? search->sweep + TASKS_MAX : JOB_ID_MAX },
        visit, &finder);
    close_sweep(&finder);
    keep_first(&finder, keep);
    json_t *jobs = json_array();
    for (size_t i = (size_t)search->offset; i < finder.count; i++)
        json_array_append_new(jobs, row_json(&rows[i]));
    keep_first(&finder, 0);
    return json_pack("{sI so}", "total", (json_int_t)finder.total, "jobs", jobs);
}
