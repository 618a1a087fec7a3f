#include "ui/cli/job/fields.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "base/clock.h"
#include "base/text/signame.h"
#include "base/text/text.h"

enum { CHOSEN_MAX = 64 };

/* Each of these gives a text to free, or NULL. `value` is the member that the field names. */

static char *as_is(const json_t *value)
{
    return json_is_integer(value) ? xstrdup(format_integer(json_integer_value(value)).text)
                                  : json_to_text(value);
}

static char *as_list(const json_t *value)
{
    struct strbuf list = { 0 };
    JSON_FOREACH(item, value) {
        AUTO_FREE char *text = json_to_text(item);
        strbuf_separate(&list, ",");
        strbuf_puts(&list, text ?: "");
    }
    return strbuf_take(&list);
}

static char *as_size(const json_t *value)
{
    return json_is_integer(value) ? xstrdup(format_size(json_integer_value(value)).text) : NULL;
}

static char *as_span(const json_t *value)
{
    return json_is_number(value) ? xstrdup(format_span(json_to_scaled(value, SECOND_MS)).text)
                                 : NULL;
}

/* With no space in it, for awk and sort. */
static char *as_local_time(const json_t *value)
{
    int64_t ms;
    if (!json_is_string(value) || !parse_timestamp(json_string_value(value), &ms))
        return NULL;
    struct short_text out;
    struct tm parts;
    strftime(out.text, sizeof out.text, "%FT%T", localtime_r(&(time_t){ ms / SECOND_MS }, &parts));
    return xstrdup(out.text);
}

/* A job among several hosts' has a `ref`. */
static char *id_of(const json_t *job)
{
    return as_is(json_object_get(job, "ref") ?: json_object_get(job, "id"));
}

static char *task_of(const json_t *job)
{
    return json_get_int(job, "array_id")
               ? xasprintf("%" PRId64 "_%" PRId64, json_get_int(job, "array_id"),
                           json_get_int(job, "task"))
               : NULL;
}

static char *exit_of(const json_t *job)
{
    int signal = (int)json_get_int(job, "signal");
    return signal ? xstrdup(format_signal(signal).text) : as_is(json_object_get(job, "exit_code"));
}

static char *time_of(const json_t *job)
{
    bool never_ran = job_time(job, "ended_at") && !job_time(job, "started_at");
    return never_ran ? NULL : xstrdup(format_span(job_elapsed(job)).text);
}

static const struct field {
    struct column column; /* its heading is its name */
    char *(*text)(const json_t *value);
    const char *member, *inner; /* NULL for the whole job, and the whole member */
} all_fields[] = {
    { { "ID", COLUMN_RIGHT }, id_of, NULL, NULL },
    { { "TASK", 0 }, task_of, NULL, NULL },
    { { "ITEM", COLUMN_SHRINKS }, as_is, "item", NULL },
    { { "NAME", COLUMN_SHRINKS }, as_is, "name", NULL },
    { { "TAGS", COLUMN_SHRINKS }, as_list, "tags", NULL },
    { { "USER", 0 }, as_is, "user", NULL },
    { { "PROJECT", 0 }, as_is, "project", NULL },
    { { "STATE", 0 }, as_is, "state", NULL },
    { { "REASON", 0 }, as_is, "reason", "code" },
    { { "EXIT", COLUMN_RIGHT }, exit_of, NULL, NULL },
    { { "ATTEMPT", COLUMN_RIGHT }, as_is, "attempt", NULL },
    { { "PRIORITY", COLUMN_RIGHT }, as_is, "priority", NULL },
    { { "TIME", COLUMN_RIGHT }, time_of, NULL, NULL },
    { { "LIMIT", COLUMN_RIGHT }, as_span, "limit_seconds", NULL },
    { { "SUBMITTED", 0 }, as_local_time, "submitted_at", NULL },
    { { "STARTED", 0 }, as_local_time, "started_at", NULL },
    { { "ENDED", 0 }, as_local_time, "ended_at", NULL },
    { { "NEEDS", COLUMN_SHRINKS }, job_needs_text, NULL, NULL },
    { { "GPU", 0 }, job_cards_text, NULL, NULL },
    { { "PARTITION", 0 }, as_is, "granted", "partition" },
    { { "CPU-TIME", COLUMN_RIGHT }, as_span, "used", "cpu_seconds" },
    { { "MEM-PEAK", COLUMN_RIGHT }, as_size, "used", "mem_peak" },
    { { "FOLDER", COLUMN_SHRINKS }, as_is, "cwd", NULL },
    { { "LOG", COLUMN_SHRINKS }, as_is, "log", NULL },
    { { "HOST", 0 }, as_is, "host", NULL },
    { { "COMMAND", COLUMN_SHRINKS }, job_command_text, NULL, NULL },
};

void fields_list_names(struct strv *out)
{
    for (size_t i = 0; i < COUNT_OF(all_fields); i++) {
        char *name = xstrdup(all_fields[i].column.heading);
        for (char *at = name; *at; at++)
            *at = (char)tolower((unsigned char)*at);
        strv_add_owned(out, name);
    }
}

static int refuse_unknown(const char *name, struct error *err)
{
    AUTO_STRV struct strv names = { 0 };
    AUTO_STRBUF struct strbuf list = { 0 };
    fields_list_names(&names);
    for (size_t i = 0; i < names.count; i++)
        strbuf_printf(&list, "%s%s", i ? ", " : "", names.items[i]);
    return error_set(err, EINVAL, "there is no column '%.60s'; choose from %s", name, list.data);
}

int fields_choose(const char *list, struct fields *ret, struct error *err)
{
    AUTO_FREE char *copy = xstrdup(list);
    ret->chosen = xcalloc(CHOSEN_MAX, sizeof(const struct field *));
    ret->columns = xcalloc(CHOSEN_MAX, sizeof *ret->columns);
    for (char *rest = copy; rest; ret->count++) {
        const char *name = text_trim(strsep(&rest, ","));
        size_t at = 0;
        while (at < COUNT_OF(all_fields) && strcasecmp(all_fields[at].column.heading, name) != 0)
            at++;
        if (at == COUNT_OF(all_fields))
            return refuse_unknown(name, err);
        if (ret->count == CHOSEN_MAX)
            return error_set(err, EINVAL, "that is over %d columns; name each once", CHOSEN_MAX);
        ret->chosen[ret->count] = &all_fields[at];
        ret->columns[ret->count] = all_fields[at].column;
    }
    return 0;
}

int fields_choose_by_args(const struct args *args, struct fields *ret, struct error *err)
{
    const char *names = args_value(args, OPT_COLUMNS);
    if (names && args_has(args, OPT_JSON))
        return error_set(err, EINVAL, "--json prints whole jobs; drop it or --columns");
    return names && fields_choose(names, ret, err) < 0 ? error_prefix(err, "--columns") : 0;
}

void fields_free(struct fields *fields)
{
    free(fields->chosen);
    free(fields->columns);
}

int fields_add_row(void *context, const json_t *job, struct error *err)
{
    (void)err;
    const struct fields *fields = context;
    for (size_t i = 0; i < fields->count; i++) {
        const struct field *field = fields->chosen[i];
        const json_t *value = field->member ? json_object_get(job, field->member) : job;
        AUTO_FREE char *text =
            field->text(field->inner ? json_object_get(value, field->inner) : value);
        table_cell(fields->table, COLOUR_NONE, "%s", text && *text ? text : "-");
    }
    return 0;
}
