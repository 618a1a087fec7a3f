#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text/escape.h"
#include "ui/cli/jobs.h"
#include "ui/term/table.h"

enum { TABLE_ROWS = 20, ROWS_MAX = 100000 };

/* A member of a row, or of one of its sections. */
struct field {
    const char *section, *key;
};

static const struct field job_fields[] = {
    { NULL, "job" }, { NULL, "name" }, { NULL, "user" }, { NULL, "project" }, { NULL, "state" }
};

static const struct field figure_fields[] = {
    { NULL, "jobs" },
    { NULL, "run_seconds" },
    { "allocated", "cpu_seconds" },
    { "used", "cpu_seconds" },
    { "efficiency", "cpus" },
    { "allocated", "mem_byte_seconds" },
    { "used", "mem_byte_seconds" },
    { "used", "mem_peak" },
    { "efficiency", "mem" },
    { "allocated", "gpu_seconds" },
    { "used", "gpu_seconds" },
    { "efficiency", "gpus" },
    { NULL, "waste_seconds" },
};

static const json_t *member(const json_t *row, const char *section, const char *key)
{
    return json_object_get(section ? json_object_get(row, section) : row, key);
}

/* A spreadsheet would run text that starts like a formula. */
static void print_csv_text(const char *text)
{
    AUTO_FREE char *safe = escape_text(text);
    bool formula = *safe && strchr("=+-@", safe[strspn(safe, " ")]),
         quoted = formula || strpbrk(safe, "\",;");
    fputs(formula ? "\"'" : quoted ? "\"" : "", stdout);
    for (const char *at = safe; *at; at++)
        printf("%c%s", *at, *at == '"' ? "\"" : "");
    fputs(quoted ? "\"" : "", stdout);
}

/* With no row, their headings. */
static void print_csv_fields(const json_t *row, const struct field *fields, size_t count, char end)
{
    for (const struct field *it = fields; it != fields + count; it++) {
        const json_t *value = member(row, it->section, it->key);
        AUTO_FREE char *text = json_to_text(value);
        if (!row)
            printf("%s%s%s", it->section ?: "", it->section ? "_" : "", it->key);
        else if (text)
            print_csv_text(text);
        else if (json_is_number(value))
            printf("%.15g", json_number_value(value));
        putchar(it + 1 < fields + count ? ',' : end);
    }
}

static void print_csv(const json_t *report)
{
    const json_t *rows = json_object_get(report, "rows");
    const struct field key = { NULL, json_get_string(report, "by") };
    bool by_job = json_member_is(report, "by", "job");
    for (size_t i = 0; i <= json_array_size(rows); i++) {
        const json_t *row = i ? json_array_get(rows, i - 1) : NULL;
        print_csv_fields(row, by_job ? job_fields : &key, by_job ? COUNT_OF(job_fields) : 1, ',');
        print_csv_fields(row, figure_fields, COUNT_OF(figure_fields), '\n');
    }
}

/* In one unit for a whole table, so that rows compare at a glance. */
struct unit {
    double seconds;
    const char *name;
};

static struct short_text format_amount(double amount)
{
    int decimals = amount < 1 ? 2 : 1;
    return format_short("%.*f", amount >= 100 || amount == 0 ? 0 : decimals, amount);
}

static void add_pair(struct table *table, const json_t *row, const char *key, const char *short_key,
                     double scale)
{
    double allocated = json_number_value(member(row, "allocated", key));
    const json_t *used = member(row, "used", key),
                 *efficiency = member(row, "efficiency", short_key);
    bool none = allocated == 0 && json_number_value(used) == 0;
    table_cell(table, COLOUR_NONE, "%s", none ? "" : format_amount(allocated / scale).text);
    if (none || !json_is_number(used))
        table_cell(table, COLOUR_DIM, "%s", none ? "" : "-");
    else if (!json_is_number(efficiency))
        table_cell(table, COLOUR_NONE, "%s     ",
                   format_amount(json_number_value(used) / scale).text);
    else
        table_cell(table, json_number_value(efficiency) < 0.5 ? COLOUR_YELLOW : COLOUR_NONE,
                   "%s %4s", format_amount(json_number_value(used) / scale).text,
                   format_percent(json_number_value(efficiency)).text);
}

static void add_figures(struct table *table, const json_t *row, struct unit unit)
{
    add_pair(table, row, "gpu_seconds", "gpus", unit.seconds);
    add_pair(table, row, "cpu_seconds", "cpus", unit.seconds);
    add_pair(table, row, "mem_byte_seconds", "mem", unit.seconds * GIB);
}

static void add_row(struct table *table, const json_t *row, const char *by, struct unit unit)
{
    bool by_job = strcmp(by, "job") == 0;
    AUTO_FREE char *key =
        by_job ? xasprintf("%" PRId64, json_get_int(row, by)) : json_get_text(row, by);
    AUTO_FREE char *user =
        by_job ? json_get_text(row, "user") : xasprintf("%" PRId64, json_get_int(row, "jobs"));
    table_cell(table, COLOUR_NONE, "%s", key ?: "(none)");
    table_cell(table, COLOUR_NONE, "%s", json_show(row, "name").text);
    table_cell(table, COLOUR_NONE, "%s", user ?: "");
    add_figures(table, row, unit);
}

static void print_table(const json_t *report, struct unit unit)
{
    enum { FIGURE = COLUMN_RIGHT | COLUMN_OPTIONAL };
    const char *by = json_get_string(report, "by");
    bool by_job = strcmp(by, "job") == 0;
    AUTO_FREE char *heading = xstrdup(by);
    for (char *at = heading; *at; at++)
        *at = (char)toupper(*at);
    const struct column columns[] = {
        { heading, 0 },
        { "NAME", COLUMN_OPTIONAL | COLUMN_SHRINKS },
        { by_job ? "USER" : "JOBS", by_job ? 0 : COLUMN_RIGHT },
        { "GPU", FIGURE },
        { "USED", FIGURE },
        { "CPU", FIGURE },
        { "USED", FIGURE },
        { "MEMORY", FIGURE },
        { "USED", FIGURE },
    };
    struct table *table = table_new(columns, COUNT_OF(columns));
    const json_t *total = json_object_get(report, "total"), *rows = json_object_get(report, "rows");
    JSON_FOREACH(row, rows)
        add_row(table, row, by, unit);
    if (json_array_size(rows) > 1 || json_get_int(report, "omitted")) {
        table_cell(table, COLOUR_CYAN, "all");
        table_cell(table, COLOUR_NONE, "%s", "");
        table_cell(table, COLOUR_NONE, "%s",
                   by_job ? "" : format_integer(json_get_int(total, "jobs")).text);
        add_figures(table, total, unit);
    }
    table_finish(table);
}

static void print_advice(const json_t *advice)
{
    if (json_array_size(advice))
        putchar('\n');
    JSON_FOREACH(job, advice)
        term_line("job %" PRId64 " (%s) %s", json_get_int(job, "job"), json_show(job, "name").text,
                  json_get_string(json_object_get(job, "advice"), "text"));
}

static void print_text(const json_t *report)
{
    const json_t *total = json_object_get(report, "total");
    if (!json_get_int(total, "jobs")) {
        puts("No such job ran in that time; check any -u or -P, or try `--since all`.");
        return;
    }
    bool is_long = json_number_value(member(total, "allocated", "cpu_seconds")) >= 3600;
    struct unit unit = is_long ? (struct unit){ 3600, "hours" } : (struct unit){ 1, "seconds" };
    printf("Allocated and used, in GPU, CPU and GiB %s; the largest waste first\n\n", unit.name);
    print_table(report, unit);
    print_advice(json_object_get(report, "advice"));
}

static int read_question(const struct args *args, json_t **ret, struct error *err)
{
    int64_t since, limit = args_has(args, OPT_JSON) || args_has(args, OPT_CSV) ? -1 : TABLE_ROWS;
    if (args->n_words)
        return error_set(err, EINVAL,
                         "report takes no '%.60s'; try --by project, or `tessel show` for one job",
                         args->words[0]);
    if (args_has(args, OPT_JSON) && args_has(args, OPT_CSV))
        return error_set(err, EINVAL, "--json contradicts --csv; drop one");
    if (parse_since(args_value(args, OPT_SINCE) ?: USUAL_SINCE, clock_wall_ms(), &since, err) < 0)
        return error_prefix(err, "--since");
    if (args_has(args, OPT_LIMIT) &&
        parse_integer(args_value(args, OPT_LIMIT), 1, ROWS_MAX, &limit, err) < 0)
        return error_prefix(err, "--limit");
    *ret = json_pack("{so so so so so}", "by", json_from_text(args_value(args, OPT_BY)), "since",
                     json_from_time(since), "limit", json_from_figure(limit), "user",
                     json_from_text(args_value(args, OPT_WITH_USER)), "project",
                     json_from_text(args_value(args, OPT_WITH_PROJECT)));
    return 0;
}

int cmd_report(const struct args *args, struct error *err)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *question = NULL;
    AUTO_JSON json_t *report = NULL;
    if (read_question(args, &question, err) < 0 ||
        client_open(CLIENT_START_DAEMON, &client, err) < 0 ||
        client_inquire(client, "report", TAKE(question), &report, err) < 0)
        return error_result(err);
    int64_t omitted = json_get_int(report, "omitted");
    if (omitted)
        term_say("%" PRId64 " row%s with less waste %s left out; raise --limit", omitted,
                 plural(omitted), omitted == 1 ? "is" : "are");
    if (args_has(args, OPT_JSON))
        json_print(TAKE(report));
    else if (args_has(args, OPT_CSV))
        print_csv(report);
    else
        print_text(report);
    return 0;
}
