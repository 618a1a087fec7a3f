#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "api/client.h"
#include "host/probe/probe.h"
#include "tools/simulate/scenario.h"
#include "ui/term/table.h"

struct waits {
    int64_t jobs, refused, never_started, cut_short, preemptions, longest_ms;
    double sum_ms;
};

static const char *const counts[] = { "preemptions", "refused", "cut_short", "never_started" };

static void add_result(struct waits *waits, struct job_result job_result)
{
    waits->jobs += job_result.fate == FATE_RAN;
    waits->refused += job_result.fate == FATE_REFUSED;
    waits->never_started += job_result.fate == FATE_NEVER_STARTED;
    waits->cut_short += job_result.cut_short;
    waits->preemptions += job_result.preemptions;
    waits->longest_ms = MAX(waits->longest_ms, job_result.waited_ms);
    waits->sum_ms += (double)job_result.waited_ms;
}

static json_t *waits_to_json(const struct waits *waits)
{
    int64_t mean_ms = (int64_t)(waits->sum_ms / (double)MAX(waits->jobs, 1));
    return json_pack(
        "{so so sI sI sI sI}", "mean_wait_seconds",
        waits->jobs ? json_from_scaled(mean_ms, SECOND_MS) : json_null(), "max_wait_seconds",
        waits->jobs ? json_from_scaled(waits->longest_ms, SECOND_MS) : json_null(), "preemptions",
        (json_int_t)waits->preemptions, "refused", (json_int_t)waits->refused, "cut_short",
        (json_int_t)waits->cut_short, "never_started", (json_int_t)waits->never_started);
}

static const char *project_of(const struct scenario *scenario, size_t kind)
{
    return scenario->admissions[kind].needs.project ?: DEFAULT_PROJECT;
}

/* Of the jobs that are in this project afterwards; with NULL, of all. */
static json_t *compare(const struct past *past, const struct scenario *before,
                       const struct scenario *after, const char *project)
{
    struct waits recorded = { 0 }, old = { 0 }, new = { 0 };
    for (size_t i = 0; i < past->n_jobs; i++) {
        if (project &&
            strcmp(project, project_of(after, (size_t)(past->jobs[i].kind - past->kinds))) != 0)
            continue;
        add_result(&recorded,
                   (struct job_result){ FATE_RAN, .waited_ms = past->jobs[i].waited_ms });
        add_result(&old, before->results[i]);
        add_result(&new, after->results[i]);
    }
    json_t *facts = waits_to_json(&recorded);
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        json_object_del(facts, counts[i]);
    return json_pack("{ss? sI so so so}", "project", project, "jobs", (json_int_t)recorded.jobs,
                     "recorded", facts, "before", waits_to_json(&old), "after",
                     waits_to_json(&new));
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static json_t *summarise(const struct past *past, const struct scenario *before,
                         const struct scenario *after)
{
    AUTO_STRV struct strv names = { 0 };
    for (size_t i = 0; i < past->n_kinds; i++)
        if (!strv_has(&names, project_of(after, i)))
            strv_add(&names, project_of(after, i));
    if (names.count > 1)
        qsort(names.items, names.count, sizeof *names.items, compare_names);
    json_t *projects = json_array();
    for (size_t i = 0; i < names.count; i++)
        json_array_append_new(projects, compare(past, before, after, names.items[i]));
    return json_pack("{so so s{sI sI}}", "projects", projects, "total",
                     compare(past, before, after, NULL), "bookings_refused", "before",
                     (json_int_t)before->bookings_refused, "after",
                     (json_int_t)after->bookings_refused);
}

static struct short_text format_wait(const json_t *row, const char *side, const char *key)
{
    const json_t *waits = json_object_get(row, side);
    return json_is_number(json_object_get(waits, key))
               ? format_span(json_get_scaled(waits, key, SECOND_MS))
               : (struct short_text){ "-" };
}

static void add_row(struct table *table, const json_t *row)
{
    static const char *const waits[] = { "mean_wait_seconds", "max_wait_seconds" };
    table_cell(table, COLOUR_NONE, "%s", json_get_string(row, "project") ?: "all");
    table_cell(table, COLOUR_NONE, "%" PRId64, json_get_int(row, "jobs"));
    table_cell(table, COLOUR_DIM, "%s", format_wait(row, "recorded", waits[0]).text);
    for (size_t i = 0; i < COUNT_OF(waits); i++)
        table_cell(table, COLOUR_NONE, "%s -> %s", format_wait(row, "before", waits[i]).text,
                   format_wait(row, "after", waits[i]).text);
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        int64_t old = json_get_int(json_object_get(row, "before"), counts[i]),
                new = json_get_int(json_object_get(row, "after"), counts[i]);
        AUTO_FREE char *text = xasprintf("%" PRId64 " -> %" PRId64, old, new);
        table_cell(table, COLOUR_NONE, "%s", old || new ? text : "");
    }
}

static void print_table(const json_t *summary)
{
    static const struct column columns[] = {
        { "PROJECT", 0 },
        { "JOBS", COLUMN_RIGHT },
        { "RECORDED", 0 },
        { "MEAN WAIT", 0 },
        { "LONGEST", 0 },
        { "PREEMPTED", COLUMN_OPTIONAL },
        { "REFUSED", COLUMN_OPTIONAL },
        { "CUT SHORT", COLUMN_OPTIONAL },
        { "NEVER START", COLUMN_OPTIONAL },
    };
    puts("Waits before -> after; RECORDED is the mean that the jobs really had\n");
    struct table *table = table_new(columns, COUNT_OF(columns));
    size_t i;
    const json_t *row;
    json_array_foreach(json_object_get(summary, "projects"), i, row)
        add_row(table, row);
    if (i > 1)
        add_row(table, json_object_get(summary, "total"));
    table_finish(table);
}

static int fetch(struct client *client, int64_t since, struct past *ret, struct error *err)
{
    AUTO_JSON json_t *history = NULL;
    if (client_inquire(client, "history", json_pack("{so}", "since", json_from_time(since)),
                       &history, err) < 0 ||
        past_read(history, ret, err) < 0)
        return error_result(err);
    if (ret->cut)
        term_say("only the latest jobs are replayed, %zu of them", ret->n_jobs);
    return ret->n_jobs ? 0
                       : error_set(err, ENOENT,
                                   "no job ran in that time; `--since all` looks further back");
}

static int run(struct scenario *scenario, const struct past *past, struct error *err)
{
    if (scenario_run(scenario, past, err) < 0)
        return error_result(err);
    if (scenario->bookings_refused)
        term_say("%s has no room for %zu of the bookings, which the replay goes without",
                 scenario->config->path, scenario->bookings_refused);
    return 0;
}

int what_if(const struct request *request, struct error *err)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO(hardware_free) struct hardware hardware = { 0 };
    AUTO(past_free) struct past past = { 0 };
    AUTO(scenario_free) struct scenario before = { 0 };
    AUTO(scenario_free) struct scenario after = { 0 };
    if (access(request->config, F_OK) < 0)
        return error_set(err, EIO, "cannot read %s: %m", request->config);
    if (client_open(CLIENT_START_DAEMON, &client, err) < 0 ||
        fetch(client, request->since, &past, err) < 0 ||
        probe_hardware(PROBE_TIMEOUT_MS, &hardware, err) < 0 ||
        scenario_open(client_paths(client)->config, &hardware, &past, NULL, &before, err) < 0 ||
        scenario_open(request->config, &hardware, &past, &before, &after, err) < 0 ||
        run(&before, &past, err) < 0 || run(&after, &past, err) < 0)
        return error_result(err);
    AUTO_JSON json_t *summary = summarise(&past, &before, &after);
    if (request->json)
        json_print(TAKE(summary));
    else
        print_table(summary);
    return 0;
}
