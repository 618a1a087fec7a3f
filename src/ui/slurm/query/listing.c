#include "ui/slurm/query/listing.h"

#include <inttypes.h>
#include <pwd.h>
#include <string.h>

#include "base/clock.h"
#include "submit/slurm/translate.h"
#include "submit/slurm/values.h"

enum kind { FIGURE, COUNT, FLAG, TEXT, SHARED, RUNS, STATE };

#define AT(member) offsetof(struct job, member)

/* The reason comes before the state, which depends on it. */
static const struct wire_column {
    const char *name;
    enum kind kind;
    size_t offset;
    unsigned with;
} columns[] = {
    { "id", COUNT, AT(id), 0 },
    { "array_id", COUNT, AT(array), 0 },
    { "task", FIGURE, AT(task), 0 },
    { "reason", TEXT, AT(reason), 0 },
    { "state", STATE, AT(state), 0 },
    { "first", FLAG, AT(first), 0 },
    { "name", TEXT, AT(name), 0 },
    { "user", TEXT, AT(user), 0 },
    { "priority", COUNT, AT(priority), 0 },
    { "max_running", COUNT, AT(max_running), 0 },
    { "run_ms", COUNT, AT(run_ms), 0 },
    { "needs", SHARED, AT(needs), 0 },
    { "granted", SHARED, AT(granted), 0 },
    { "tasks", RUNS, AT(tasks), FOLD_WAITING },
    { "submitted_ms", COUNT, AT(submitted_ms), WITH_TIMES },
    { "begin_ms", COUNT, AT(begin_ms), WITH_TIMES },
    { "started_ms", COUNT, AT(started_ms), WITH_TIMES },
    { "ended_ms", COUNT, AT(ended_ms), WITH_TIMES },
    { "attempt", COUNT, AT(attempt), WITH_OUTCOME },
    { "exit_code", FIGURE, AT(exit_code), WITH_OUTCOME },
    { "signal", FIGURE, AT(signal), WITH_OUTCOME },
    { "cpu_ms", FIGURE, AT(cpu_ms), WITH_OUTCOME },
    { "mem_peak", FIGURE, AT(mem_peak), WITH_OUTCOME },
    { "cancelled_by", FIGURE, AT(cancelled_by), WITH_OUTCOME },
    { "uid", FIGURE, AT(uid), WITH_OWNER },
    { "gid", FIGURE, AT(gid), WITH_GROUP },
    { "attached", FLAG, AT(attached), WITH_EXTRAS },
    { "extras", SHARED, AT(extras), WITH_EXTRAS },
    { "cwd", TEXT, AT(cwd), WITH_PATHS },
    { "output", TEXT, AT(output), WITH_PATHS },
    { "command", SHARED, AT(command), WITH_PATHS },
};

static bool is_wanted(const struct wire_column *column, unsigned with)
{
    return !column->with || (column->with & with);
}

void listing_free(struct listing *listing)
{
    client_close(listing->client);
    free(listing->jobs);
    json_decref(listing->kept);
    strv_free(&listing->texts);
    free(listing->partitions);
}

int listing_ask(struct listing *listing, const char *op, json_t *params, json_t **ret,
                struct error *err)
{
    AUTO_JSON json_t *kept = params;
    if (!listing->client && client_open(CLIENT_START_DAEMON, &listing->client, err) < 0)
        return error_result(err);
    return client_call_retrying(listing->client, op, TAKE(kept), ret, err);
}

static int load_partitions(struct listing *listing, struct error *err)
{
    AUTO_JSON json_t *status = NULL;
    AUTO_STRBUF struct strbuf names = { 0 };
    if (listing_ask(listing, "status", json_pack("{si}", "limit", 0), &status, err) < 0)
        return error_result(err);
    JSON_FOREACH(partition, json_object_get(status, "partitions")) {
        strbuf_separate(&names, ",");
        strbuf_puts(&names, json_show(partition, "name").text);
    }
    listing->partitions = xstrdup(names.data ?: SLURM_PARTITION);
    listing->kept = json_array();
    return 0;
}

static const char *read_text(struct listing *listing, const json_t *value)
{
    if (!json_is_object(value))
        return json_string_value(value);
    strv_add_owned(&listing->texts, json_to_text(value) ?: xstrdup(""));
    return listing->texts.items[listing->texts.count - 1];
}

static void read_value(struct listing *listing, const struct wire_column *column, json_t *value,
                       const json_t *shared, struct job *job)
{
    void *member = (char *)job + column->offset;
    switch (column->kind) {
    case FIGURE:
    case COUNT:
        *(int64_t *)member = json_integer_value(value);
        break;
    case FLAG:
        *(bool *)member = json_is_true(value);
        break;
    case TEXT:
        *(const char **)member = read_text(listing, value);
        break;
    case SHARED:
        *(const json_t **)member = json_array_get(shared, (size_t)json_integer_value(value));
        break;
    case RUNS:
        job->tasks = value;
        break;
    case STATE:
        job->state = state_from(json_string_value(value), job->reason);
        job->held = strcmp(json_string_value(value), "held") == 0;
        break;
    }
}

static struct job read_job(struct listing *listing, const json_t *row, const json_t *shared,
                           unsigned with)
{
    struct job job = { .reason = "" };
    size_t at = 0;
    for (const struct wire_column *column = columns; column != columns + COUNT_OF(columns);
         column++) {
        json_t *value = is_wanted(column, with) ? json_array_get(row, at++) : NULL;
        if (value && !json_is_null(value))
            read_value(listing, column, value, shared, &job);
        else if (column->kind == FIGURE)
            *(int64_t *)((char *)&job + column->offset) = -1;
    }
    if (job_has_ended(&job))
        job.max_running = json_get_int(job.extras, "max_running");
    if (job.state == STATE_DEADLINE) { /* it was given room, but never started */
        job.granted = NULL;
        job.started_ms = job.run_ms = job.attempt = 0;
    }
    job.partition = json_get_string(job.granted, "partition")
                        ?: json_get_string(job.needs, "partition") ?: listing->partitions;
    return job;
}

static int compare_ids(const void *left, const void *right)
{
    const struct job *a = left, *b = right;
    int64_t difference = (a->array ?: a->id) - (b->array ?: b->id) ?: a->id - b->id;
    return (difference > 0) - (difference < 0);
}

static bool is_in_order(const struct listing *listing, size_t from)
{
    for (size_t i = from + 1; i < listing->count; i++)
        if (compare_ids(&listing->jobs[i - 1], &listing->jobs[i]) > 0)
            return false;
    return true;
}

static bool was_cancelled_unstarted(const struct job *job)
{
    return job->array && job->state == STATE_CANCELLED && !job->granted;
}

static void add_task(json_t *runs, int64_t task)
{
    json_t *last = json_array_get(json_array_get(runs, json_array_size(runs) - 1), 1);
    if (last && json_integer_value(last) + 1 == task)
        json_integer_set(last, task);
    else
        json_array_append_new(runs, json_pack("[IIi]", (json_int_t)task, (json_int_t)task, 1));
}

static void fold_cancelled(struct listing *listing, size_t from)
{
    struct job *kept = listing->jobs + from, *fold = NULL;
    for (const struct job *job = kept; job != listing->jobs + listing->count; job++) {
        bool folds = was_cancelled_unstarted(job);
        if (!folds || !fold || fold->array != job->array || fold->cancelled_by != job->cancelled_by)
            *kept++ = *job;
        else {
            add_task(fold->tasks, job->task);
            continue;
        }
        if (folds) {
            fold = kept - 1;
            json_array_append_new(listing->kept, fold->tasks = json_array());
            add_task(fold->tasks, fold->task);
        }
    }
    listing->count = (size_t)(kept - listing->jobs);
}

/* A lone task that was asked for as "7_5" is shown so, and not as "7_[5]". */
static bool is_named_task(const struct selector *selector, const struct job *job)
{
    const json_t *run = json_array_get(job->tasks, 0);
    if (json_array_size(job->tasks) != 1 || json_integer_value(json_array_get(run, 1)) != job->task)
        return false;
    for (size_t i = 0; i < selector->n_arrays; i++)
        if (selector->arrays[i].id == job->array && selector->arrays[i].part == ARRAY_TASKS)
            return true;
    return false;
}

static json_t *table_params(const struct selector *selector, unsigned with, int64_t after)
{
    struct selector lenient = *selector;
    lenient.missing_ok = true;
    json_t *names = json_array();
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        if (is_wanted(&columns[i], with))
            json_array_append_new(names, json_string(columns[i].name));
    return json_pack("{so so sb sI}", "select", selector_to_json(&lenient), "columns", names,
                     "fold", (with & FOLD_WAITING) != 0, "after", (json_int_t)after);
}

int listing_add(struct listing *listing, const struct selector *selector, unsigned with,
                struct error *err)
{
    size_t from = listing->count;
    if (!listing->partitions && load_partitions(listing, err) < 0)
        return error_result(err);
    for (int64_t after = 0; after >= 0;) {
        json_t *page = NULL;
        if (listing_ask(listing, "table", table_params(selector, with, after), &page, err) < 0)
            return error_result(err);
        json_array_append_new(listing->kept, page);
        const json_t *shared = json_object_get(page, "shared"),
                     *rows = json_object_get(page, "rows");
        JSON_FOREACH(row, rows)
            APPEND(listing->jobs, listing->count) = read_job(listing, row, shared, with);
        after = json_get_figure(page, "next");
    }
    if (listing->count == from)
        return 0;
    if (!is_in_order(listing, from))
        qsort(listing->jobs + from, listing->count - from, sizeof *listing->jobs, compare_ids);
    if (with & FOLD_CANCELLED)
        fold_cancelled(listing, from);
    for (size_t i = from; i < listing->count; i++)
        if (is_named_task(selector, &listing->jobs[i]))
            listing->jobs[i].tasks = NULL;
    return 0;
}

static int select_tasks(struct selector *selector, const char *array, const struct task_run *run,
                        struct error *err)
{
    for (int64_t task = run->first; task <= run->last; task += run->step) {
        int64_t first = task;
        task = run->step == 1 ? run->last : task;
        AUTO_FREE char *word = xasprintf("%s_%" PRId64 "-%" PRId64, array, first, task);
        if (selector_add_slurm_ids(selector, word, err) < 0)
            return error_result(err);
    }
    return 0;
}

/* To tessel "7_" is the whole array. Here it is `7_$TASK` with a variable that is not set. */
int select_slurm_id(struct selector *selector, const char *id, struct error *err)
{
    AUTO_FREE char *copy = xstrdup(id);
    char *list = copy;
    const char *array = strsep(&list, "_");
    if (!list || strcmp(list, "*") == 0)
        return selector_add_slurm_ids(selector, array, err);
    if (*list == '[' && list[strlen(list) - 1] == ']') {
        list[strlen(list) - 1] = '\0';
        list++;
    }
    AUTO(tasks_free) struct tasks tasks = { 0 };
    int64_t max_running;
    if (tasks_parse_array(list, &tasks, &max_running, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < tasks.n_runs; i++)
        if (select_tasks(selector, array, &tasks.runs[i], err) < 0)
            return error_result(err);
    return 0;
}

void select_recent(struct selector *selector)
{
    selector->since = clock_wall_ms() - MIN_JOB_AGE_SECONDS * SECOND_MS;
}

void select_states(struct selector *selector, unsigned states)
{
    bool *of = selector->states;
    of[JOB_PENDING] = of[JOB_HELD] = states & STATE_BIT(STATE_PENDING);
    of[JOB_RUNNING] = states & (STATE_BIT(STATE_RUNNING) | STATE_BIT(STATE_COMPLETING));
    of[JOB_PAUSED] = states & (STATE_BIT(STATE_SUSPENDED) | STATE_BIT(STATE_COMPLETING));
    of[JOB_DONE] = states & STATE_BIT(STATE_COMPLETED);
    of[JOB_CANCELLED] = states & STATE_BIT(STATE_CANCELLED);
    of[JOB_FAILED] = states >= STATE_BIT(STATE_FAILED);
}

void filter_free(struct filter *filter)
{
    strv_free(&filter->uids);
    strv_free(&filter->names);
    strv_free(&filter->partitions);
    strv_free(&filter->accounts);
    strv_free(&filter->qoses);
    strv_free(&filter->bookings);
    strv_free(&filter->nodes);
}

int filter_read(const struct given *given, struct filter *ret, struct error *err)
{
    given_list(given, "name", &ret->names);
    given_list(given, "partition", &ret->partitions);
    given_list(given, "account", &ret->accounts);
    given_list(given, "qos", &ret->qoses);
    given_list(given, "reservation", &ret->bookings);
    if (given_has(given, "nodelist") &&
        slurm_parse_hosts(given_value(given, "nodelist"), &ret->nodes, err) < 0)
        return error_result(err);
    if (strv_has(&ret->nodes, "localhost"))
        strv_add(&ret->nodes, slurm_node_name());
    return given_check_clusters(given, err);
}

bool filter_add_user(struct filter *filter, const char *user)
{
    const struct passwd *entry = getpwnam(user);
    int64_t uid = entry ? (int64_t)entry->pw_uid : -1;
    struct error ignored;
    if (entry || parse_integer(user, 0, UINT32_MAX, &uid, &ignored) == 0)
        strv_add(&filter->uids, format_integer(uid).text);
    filter->no_user = !filter->uids.count;
    return uid >= 0;
}

unsigned filter_narrow(const struct filter *filter, struct selector *selector)
{
    if (filter->uids.count == 1 && !selector->user)
        selector->user = xstrdup(filter->uids.items[0]);
    return (filter->uids.count > 1 ? WITH_OWNER : 0) |
           (filter->accounts.count || filter->qoses.count ? WITH_EXTRAS : 0);
}

static bool passes(const struct strv *list, const char *text)
{
    return !list->count || list_has(list, text);
}

static bool passes_partitions(const struct strv *list, const struct job *job)
{
    AUTO_STRV struct strv own = { 0 };
    split_list(list->count ? job->partition : "", &own);
    for (size_t i = 0; i < own.count; i++)
        if (list_has(list, own.items[i]))
            return true;
    return !list->count;
}

bool filter_passes(const struct filter *filter, const struct job *job)
{
    return !filter->no_user &&
           (filter->uids.count < 2 || strv_has(&filter->uids, format_integer(job->uid).text)) &&
           passes(&filter->names, job->name) && passes_partitions(&filter->partitions, job) &&
           (!filter->accounts.count || list_has(&filter->accounts, job_account(job))) &&
           passes(&filter->bookings, json_get_string(job->needs, "booking") ?: "") &&
           passes(&filter->qoses, job_qos(job)) && passes(&filter->nodes, job_node(job));
}
