/* Several hosts' reports, added up. It knows few of their members, and adds all other numbers. */
#include <math.h>
#include <string.h>

#include "api/report.h"
#include "base/time_unit.h"
#include "ui/cli/machine/report.h"
#include "ui/cli/remote/lab.h"
#include "ui/term/term.h"

enum { TABLE_JOBS = 20, USUAL_JOBS = 1000 };

int lab_plan_report(const struct args *args, int64_t *ret_asked, int64_t *ret_shown,
                    struct error *err)
{
    const char *by = args_value(args, OPT_BY) ?: "job", *limit = args_value(args, OPT_LIMIT);
    bool is_table = !args_has(args, OPT_JSON) && !args_has(args, OPT_CSV);
    if (args_has(args, OPT_JSON) && args_has(args, OPT_CSV))
        return error_set(err, EINVAL, "--json contradicts --csv; drop one");
    *ret_shown = strcasecmp(by, "job") != 0 ? REPORT_ROWS_MAX : is_table ? TABLE_JOBS : USUAL_JOBS;
    if (limit && parse_integer(limit, 1, REPORT_ROWS_MAX, ret_shown, err) < 0)
        return error_prefix(err, "--limit");
    /* A row that is small on each host may be among the largest of all. */
    *ret_asked = strcasestr(by, "job") ? *ret_shown : REPORT_ROWS_MAX;
    return 0;
}

static json_t *add_numbers(const char *key, json_t *a, json_t *b)
{
    if (!json_is_number(a))
        return json_incref(b);
    if (strcmp(key, "mem_peak") == 0)
        return json_incref(json_number_value(a) > json_number_value(b) ? a : b);
    json_int_t sum;
    if (json_is_integer(a) && json_is_integer(b) &&
        !__builtin_add_overflow(json_integer_value(a), json_integer_value(b), &sum))
        return json_integer(sum);
    return json_real(round((json_number_value(a) + json_number_value(b)) * 1e6) / 1e6);
}

static void add_members(json_t *sum, json_t *part)
{
    JSON_FOREACH_MEMBER(key, value, part) {
        json_t *own = json_object_get(sum, key);
        if (json_is_number(value))
            json_object_set_new(sum, key, add_numbers(key, own, value));
        else if (json_is_object(own))
            add_members(own, value);
        else if (!own)
            json_object_set(sum, key, value);
    }
}

/* Each efficiency weighs as much as what it was taken over. */
static void add_row(json_t *sum, json_t *row)
{
    json_t *combined = json_object();
    JSON_FOREACH_MEMBER(kind, value, json_object_get(row, "efficiency")) {
        double old_weight = json_get_real(json_object_get(sum, "compared"), kind);
        double weight = json_get_real(json_object_get(row, "compared"), kind);
        double used = json_get_real(json_object_get(sum, "efficiency"), kind) * old_weight +
                      json_number_value(value) * weight;
        json_object_set_new(combined, kind,
                            old_weight + weight > 0
                                ? json_real(round(used / (old_weight + weight) * 1e4) / 1e4)
                                : json_null());
    }
    add_members(sum, row);
    json_object_set_new(sum, "efficiency", combined);
}

static struct strv keys_of(const json_t *report)
{
    struct strv keys = { 0 };
    AUTO_FREE char *by = json_get_text(report, "by");
    for (char *rest = by, *key; (key = strsep(&rest, ","));)
        strv_add(&keys, key);
    return keys;
}

/* `groups` has the rows that are not about a job, by their keys. Their `host` lists every one. */
static void add_rows(const struct answer *answer, const json_t *report, json_t *groups,
                     json_t *rows)
{
    AUTO_STRV struct strv keys = keys_of(report);
    JSON_FOREACH(row, json_object_get(report, "rows")) {
        AUTO_STRBUF struct strbuf name = { 0 };
        for (size_t i = 0; i < keys.count; i++)
            json_write_compact(&name, json_object_get(row, keys.items[i]) ?: json_null());
        json_t *sum = strv_has(&keys, "job") ? NULL : json_object_get(groups, strbuf_text(&name));
        if (sum) {
            add_row(sum, row);
            json_object_set_new(
                sum, "host",
                json_sprintf("%s,%s", json_get_string(sum, "host"), answer->session.host));
        } else {
            answer_label(answer, row, "job");
            json_object_set(groups, strbuf_text(&name), row);
            json_array_append(rows, row);
        }
    }
}

static bool is_time(const char *key)
{
    for (enum time_unit unit = 0; unit < TIME_UNITS; unit++)
        if (strcmp(key, time_unit_names[unit]) == 0)
            return true;
    return false;
}

static int compare_member(const json_t *a, const json_t *b, const char *key)
{
    double left = json_get_real(a, key), right = json_get_real(b, key);
    return (left > right) - (left < right)
               ?: strcmp(json_get_string(a, key) ?: "", json_get_string(b, key) ?: "");
}

/* As on one machine: by waste for one key that is no time, and otherwise by time and the keys. */
static int compare_rows(const void *left, const void *right, void *argument)
{
    const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;
    const struct strv *keys = argument;
    int order = 0;
    for (size_t i = 0; i < keys->count; i++)
        if (is_time(keys->items[i]))
            order = compare_member(a, b, keys->items[i]);
    if (keys->count == 1 && !is_time(keys->items[0]))
        order = compare_member(b, a, "waste_seconds");
    for (size_t i = 0; i < keys->count; i++)
        order = order ?: compare_member(a, b, keys->items[i]);
    return order ?: compare_member(a, b, "host");
}

static void keep_first_rows(json_t *report, const json_t *rows, size_t shown)
{
    size_t count = json_array_size(rows);
    AUTO_STRV struct strv keys = keys_of(report);
    AUTO_FREE json_t **sorted = xcalloc(count, sizeof(json_t *));
    for (size_t i = 0; i < count; i++)
        sorted[i] = json_array_get(rows, i);
    qsort_r(sorted, count, sizeof(json_t *), compare_rows, &keys);
    json_t *kept = json_array();
    for (size_t i = 0; i < MIN(count, shown); i++)
        json_array_append(kept, sorted[i]);
    int64_t omitted = json_get_int(report, "omitted") + (int64_t)(count - json_array_size(kept));
    json_object_update_new(report,
                           json_pack("{so sI}", "rows", kept, "omitted", (json_int_t)omitted));
}

static bool has_costs(const json_t *report)
{
    return json_is_number(json_object_get(json_object_get(report, "total"), "cost"));
}

static int add_report(json_t *sum, json_t *report, const char *host, struct error *err)
{
    if (has_costs(sum) && has_costs(report) && !json_same_member(sum, report, "currency"))
        return error_set(err, EIO,
                         "%s has another prices.currency than the hosts before it, so costs cannot "
                         "be added; use one, or ask each with -H",
                         host);
    if (has_costs(report))
        json_object_set(sum, "currency", json_object_get(report, "currency"));
    add_row(json_object_get(sum, "total"), json_object_get(report, "total"));
    json_object_set_new(
        sum, "omitted",
        json_integer(json_get_int(sum, "omitted") + json_get_int(report, "omitted")));
    json_array_extend(json_object_get(sum, "advice"), json_object_get(report, "advice"));
    AUTO_STRV struct strv known = { 0 };
    json_to_strv(json_object_get(sum, "unpriced"), &known);
    JSON_FOREACH(model, json_object_get(report, "unpriced"))
        if (!strv_has(&known, json_string_value(model) ?: ""))
            json_array_append(json_object_get(sum, "unpriced"), model);
    return 0;
}

int lab_print_report(const struct args *args, struct answers *answers, int64_t shown,
                     struct error *err)
{
    AUTO_JSON json_t *sum = NULL;
    AUTO_JSON json_t *groups = json_object();
    AUTO_JSON json_t *rows = json_array();
    AUTO_STRV struct strv costless = { 0 };
    for (struct answer *it = answers->items; it != answers->items + answers->count; it++) {
        AUTO_JSON json_t *report = answer_json(it);
        if (!report)
            continue;
        strbuf_free(&it->errors); /* which the sum says anew */
        JSON_FOREACH(job, json_object_get(report, "advice"))
            answer_label(it, job, "job");
        add_rows(it, report, groups, rows);
        if (!has_costs(report))
            strv_add(&costless, it->session.host);
        if (!sum)
            sum = json_incref(report);
        else if (add_report(sum, report, it->session.host, err) < 0)
            return error_result(err);
    }
    if (sum) {
        keep_first_rows(sum, rows, (size_t)shown);
        json_object_set_new(sum, "missing", answers_missing(answers));
        report_print(args, sum);
    }
    for (size_t i = 0; has_costs(sum) && i < costless.count; i++)
        term_say("the cost leaves out %s, which has no prices", costless.items[i]);
    answers_tell(answers);
    return 0;
}
