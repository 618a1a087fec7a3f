#include "ui/term/report_csv.h"

#include <inttypes.h>
#include <string.h>

#include "ui/term/csv.h"

/* A member of a row, or of one of its sections. */
struct field {
    const char *section, *key;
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

const json_t *report_member(const json_t *row, const char *section, const char *key)
{
    return json_object_get(section ? json_object_get(row, section) : row, key);
}

static void add_once(struct strv *keys, const char *key)
{
    if (!strv_has(keys, key))
        strv_add(keys, key);
}

struct strv report_list_keys(const json_t *report, const char *const *of_job)
{
    struct strv keys = { 0 };
    AUTO_FREE char *by = json_get_text(report, "by");
    if (json_object_get(json_array_get(json_object_get(report, "rows"), 0), "host"))
        add_once(&keys, "host");
    for (char *rest = by, *key;
         keys.count < REPORT_COLUMNS_MAX / 4 && (key = strsep(&rest, ","));) {
        add_once(&keys, key);
        for (const char *const *it = of_job; strcmp(key, "job") == 0 && *it; it++)
            add_once(&keys, *it);
    }
    return keys;
}

static bool has_prices(const json_t *report)
{
    return json_is_number(report_member(report, "total", "cost"));
}

static void write_value(struct strbuf *out, const json_t *value)
{
    AUTO_FREE char *text = json_to_text(value);
    if (text)
        csv_write_text(out, text);
    else if (json_is_integer(value))
        strbuf_printf(out, "%" PRId64, (int64_t)json_integer_value(value));
    else if (json_is_real(value))
        strbuf_printf(out, "%.15g", json_real_value(value));
}

/* With no row, their headings. */
static void write_row(struct strbuf *out, const json_t *row, const struct field *fields,
                      size_t count)
{
    for (const struct field *it = fields; it != fields + count; it++) {
        const json_t *ref = strcmp(it->key, "job") == 0 ? json_object_get(row, "ref") : NULL;
        if (row)
            write_value(out, ref ?: report_member(row, it->section, it->key));
        else
            strbuf_printf(out, "%s%s%s", it->section ?: "", it->section ? "_" : "", it->key);
        strbuf_put(out, it + 1 < fields + count ? ',' : '\n');
    }
}

void report_write_csv(struct strbuf *out, const json_t *report)
{
    AUTO(strv_free)
    struct strv keys =
        report_list_keys(report, (const char *const[]){ "name", "user", "project", "state", NULL });
    struct field fields[REPORT_COLUMNS_MAX];
    size_t count = 0;
    for (size_t i = 0; i < keys.count; i++)
        fields[count++] = (struct field){ NULL, keys.items[i] };
    for (size_t i = 0; i < COUNT_OF(figure_fields); i++)
        fields[count++] = figure_fields[i];
    if (has_prices(report)) {
        fields[count++] = (struct field){ NULL, "cost" };
        fields[count++] = (struct field){ NULL, "wasted_cost" };
        fields[count++] = (struct field){ "outside", "cost" };
    }
    if (has_prices(report) ||
        json_get_real(report_member(report, "total", "outside"), "gpu_seconds") > 0)
        fields[count++] = (struct field){ "outside", "gpu_seconds" };
    write_row(out, NULL, fields, count);
    JSON_FOREACH(row, json_object_get(report, "rows"))
        write_row(out, row, fields, count);
}
