#include "ui/cli/machine/report.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "api/report.h"
#include "base/clock.h"
#include "base/text/moment.h"
#include "model/prices.h"
#include "ui/cli/jobs.h"
#include "ui/term/report_csv.h"
#include "ui/term/table.h"

#define TABLE_ROWS "20"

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
    double allocated = json_number_value(report_member(row, "allocated", key));
    const json_t *used = report_member(row, "used", key),
                 *efficiency = report_member(row, "efficiency", short_key);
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

static void add_money(struct table *table, const json_t *row, const char *key)
{
    table_cell(table, COLOUR_NONE, "%s",
               json_is_number(json_object_get(row, key))
                   ? format_money(json_get_scaled(row, key, MONEY_SCALE)).text
                   : "");
}

enum { FIGURE = COLUMN_RIGHT | COLUMN_OPTIONAL };
static const struct column figure_columns[] = {
    { "JOBS", FIGURE }, { "GPU", FIGURE },    { "USED", FIGURE },   { "OUTSIDE", FIGURE },
    { "CPU", FIGURE },  { "USED", FIGURE },   { "MEMORY", FIGURE }, { "USED", FIGURE },
    { "COST", FIGURE }, { "WASTED", FIGURE },
};

static void add_figures(struct table *table, const json_t *row, bool by_job, struct unit unit)
{
    double outside = json_number_value(report_member(row, "outside", "gpu_seconds"));
    table_cell(table, COLOUR_NONE, "%s",
               by_job ? "" : format_integer(json_get_int(row, "jobs")).text);
    add_pair(table, row, "gpu_seconds", "gpus", unit.seconds);
    table_cell(table, COLOUR_YELLOW, "%s",
               outside > 0 ? format_amount(outside / unit.seconds).text : "");
    add_pair(table, row, "cpu_seconds", "cpus", unit.seconds);
    add_pair(table, row, "mem_byte_seconds", "mem", unit.seconds * GIB);
    add_money(table, row, "cost");
    add_money(table, row, "wasted_cost");
}

static char *job_text(const json_t *row)
{
    int64_t id = json_get_int(row, "job");
    return json_get_text(row, "ref") ?: xstrdup(id ? format_integer(id).text : "-");
}

static void print_table(const json_t *report, struct unit unit)
{
    AUTO(strv_free)
    struct strv keys = report_list_keys(report, (const char *const[]){ "name", "user", NULL });
    AUTO(strv_free) struct strv headings = { 0 };
    struct column columns[REPORT_COLUMNS_MAX];
    for (size_t i = 0; i < keys.count; i++) {
        strv_add(&headings, keys.items[i]);
        for (char *at = headings.items[i]; *at; at++)
            *at = (char)toupper(*at);
        columns[i] = (struct column){ headings.items[i],
                                      strcmp(keys.items[i], "name") == 0 ? COLUMN_SHRINKS : 0 };
    }
    memcpy(&columns[keys.count], figure_columns, sizeof figure_columns);
    struct table *table = table_new(columns, keys.count + COUNT_OF(figure_columns));
    const json_t *rows = json_object_get(report, "rows");
    JSON_FOREACH(row, rows) {
        for (size_t i = 0; i < keys.count; i++) {
            AUTO_FREE char *text = strcmp(keys.items[i], "job") == 0
                                       ? job_text(row)
                                       : json_get_text(row, keys.items[i]);
            table_cell(table, COLOUR_NONE, "%s", text ?: "(none)");
        }
        add_figures(table, row, strv_has(&keys, "job"), unit);
    }
    if (json_array_size(rows) > 1 || json_get_int(report, "omitted")) {
        for (size_t i = 0; i < keys.count; i++)
            table_cell(table, COLOUR_CYAN, "%s", i ? "" : "all");
        add_figures(table, json_object_get(report, "total"), strv_has(&keys, "job"), unit);
    }
    table_finish(table);
}

static void print_advice(const json_t *advice)
{
    if (json_array_size(advice))
        putchar('\n');
    JSON_FOREACH(job, advice) {
        AUTO_FREE char *id = job_text(job);
        term_line("job %s (%s) %s", id, json_show(job, "name").text,
                  json_get_string(json_object_get(job, "advice"), "text"));
    }
}

static bool is_by_waste(const json_t *report)
{
    const char *by = json_get_string(report, "by") ?: "";
    return !strchr(by, ',') && report_time_unit(by) == TIME_UNITS;
}

static void print_period(const json_t *report)
{
    int64_t since = 0, until = 0;
    parse_timestamp(json_show(report, "until").text, &until);
    if (!parse_timestamp(json_show(report, "since").text, &since))
        printf("Up to %s\n", format_moment(until).text);
    else if (since < until)
        printf("From %s to %s\n", format_moment(since).text, format_moment(until).text);
    else
        printf("From %s, which is yet to come\n", format_moment(since).text);
}

static void print_text(const json_t *report)
{
    const json_t *total = json_object_get(report, "total");
    print_period(report);
    if (!json_array_size(json_object_get(report, "rows"))) {
        puts("No such job ran in that time; check any -u or -P, or try `--since all`.");
        return;
    }
    bool is_long = MAX(json_number_value(report_member(total, "allocated", "cpu_seconds")),
                       json_number_value(report_member(total, "outside", "gpu_seconds"))) >= 3600;
    struct unit unit = is_long ? (struct unit){ 3600, "hours" } : (struct unit){ 1, "seconds" };
    term_line("Allocated and used, in GPU, CPU and GiB %s%s%s%s", unit.name,
              *json_show(report, "currency").text ? "; cost in " : "",
              json_show(report, "currency").text,
              is_by_waste(report) ? "; the largest waste first" : "");
    putchar('\n');
    print_table(report, unit);
    print_advice(json_object_get(report, "advice"));
}

static void print_csv(const json_t *report)
{
    AUTO_STRBUF struct strbuf csv = { 0 };
    report_write_csv(&csv, report);
    fputs(csv.data, stdout);
}

void report_print(const struct args *args, const json_t *report)
{
    int64_t omitted = json_get_int(report, "omitted");
    if (args_has(args, OPT_JSON))
        json_print(json_incref((json_t *)report));
    else if (args_has(args, OPT_CSV))
        print_csv(report);
    else
        print_text(report);
    fflush(stdout); /* remarks come last, where a long report does not hide them */
    if (omitted)
        term_say("%" PRId64 " row%s%s %s left out; %s", omitted, plural(omitted),
                 is_by_waste(report) ? " with less waste" : "", omitted == 1 ? "is" : "are",
                 json_array_size(json_object_get(report, "rows")) < REPORT_ROWS_MAX
                     ? "raise --limit"
                     : "ask for a shorter time");
    JSON_FOREACH(model, json_object_get(report, "unpriced")) {
        AUTO_FREE char *name = json_to_text(model);
        term_say("the cost leaves out the card '%s', which has no price; add it to prices.gpus",
                 name ?: "");
    }
}

static int read_question(const struct args *args, json_t **ret, struct error *err)
{
    struct report_words words = {
        .by = args_value(args, OPT_BY),
        .since = args_value(args, OPT_SINCE),
        .until = args_value(args, OPT_UNTIL),
        .in = args_value(args, OPT_IN),
        .user = args_value(args, OPT_WITH_USER),
        .project = args_value(args, OPT_WITH_PROJECT),
        .limit = args_value(args, OPT_LIMIT),
    };
    if (args->n_words)
        return error_set(err, EINVAL,
                         "report takes no '%.60s'; try --by project, or `tessel show` for one job",
                         args->words[0]);
    if (args_has(args, OPT_JSON) && args_has(args, OPT_CSV))
        return error_set(err, EINVAL, "--json contradicts --csv; drop one");
    if (!args_has(args, OPT_JSON) && !args_has(args, OPT_CSV) &&
        strcasecmp(words.by ?: "job", "job") == 0)
        words.limit = words.limit ?: TABLE_ROWS;
    return report_question(&words, ret, err);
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
    report_print(args, report);
    return 0;
}
