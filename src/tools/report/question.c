#include "tools/report/question.h"

#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/os/zone.h"
#include "base/text/text.h"

enum { JOB_ROWS_DEFAULT = 1000, ROWS_MAX = 100000, FILTER_MAX_BYTES = 256 };

static const char *const key_names[BY_TIME] = { "job", "user", "project", "department", "model" };

const char *question_key_name(const struct question *question, enum grouping key)
{
    return key == BY_TIME ? time_unit_names[question->unit] : key_names[key];
}

bool question_is_by(const struct question *question, enum grouping key)
{
    for (size_t i = 0; i < question->n_keys; i++)
        if (question->keys[i] == key)
            return true;
    return false;
}

static int add_key(struct question *question, const char *name, struct error *err)
{
    enum grouping key = 0;
    enum time_unit unit = 0;
    while (key < BY_TIME && strcasecmp(name, key_names[key]) != 0)
        key++;
    while (unit < TIME_UNITS && strcasecmp(name, time_unit_names[unit]) != 0)
        unit++;
    if (key == BY_TIME && unit == TIME_UNITS)
        return error_set(err, EINVAL,
                         "a report cannot be by '%.60s'; use day, week, month, quarter, year, job, "
                         "user, project, department or model",
                         name);
    if (question_is_by(question, key))
        return error_set(err, EINVAL, "a report cannot be by both %s and %s; drop one",
                         question_key_name(question, key), name);
    question->keys[question->n_keys++] = key;
    question->unit = key == BY_TIME ? unit : question->unit;
    return 0;
}

static int read_keys(const json_t *params, struct question *ret, struct error *err)
{
    AUTO_FREE char *by = NULL;
    if (json_read_text(params, "by", FILTER_MAX_BYTES, &by, err) < 0)
        return error_result(err);
    for (char *rest = by, *name; (name = strsep(&rest, ","));)
        if (add_key(ret, text_trim(name), err) < 0)
            return error_result(err);
    return by ? 0 : add_key(ret, key_names[BY_JOB], err);
}

static int read_time(const json_t *params, const char *key, int64_t *ret, struct error *err)
{
    AUTO_FREE char *text = NULL;
    if (json_read_text(params, key, FILTER_MAX_BYTES, &text, err) < 0)
        return error_result(err);
    if (text && !parse_timestamp(text, ret))
        return error_set(err, EINVAL, "\"%s\" must be a time like 2026-03-01T09:00:00.000Z", key);
    return 0;
}

int question_read(const json_t *params, struct question *ret, struct error *err)
{
    if (read_keys(params, ret, err) < 0)
        return error_result(err);
    /* The list of the most wasteful jobs is meant to be short. Any other report may be a bill. */
    ret->limit = ret->n_keys == 1 && question_is_by(ret, BY_JOB) ? JOB_ROWS_DEFAULT : ROWS_MAX;
    ret->range.until = NEVER;
    if (read_time(params, "since", &ret->range.since, err) < 0 ||
        read_time(params, "until", &ret->range.until, err) < 0 ||
        json_read_text(params, "user", FILTER_MAX_BYTES, &ret->user, err) < 0 ||
        json_read_text(params, "project", FILTER_MAX_BYTES, &ret->project, err) < 0 ||
        json_read_text(params, "zone", ZONE_MAX_BYTES, &ret->zone, err) < 0 ||
        json_read_int(params, "limit", 1, ROWS_MAX, &ret->limit, err) < 0)
        return error_result(err);
    if (ret->range.until <= ret->range.since)
        return error_set(err, EINVAL, "\"until\" must be later than \"since\"");
    return zone_check(ret->zone, err);
}

void question_free(struct question *question)
{
    free(question->user);
    free(question->project);
    free(question->zone);
}

json_t *question_use_to_json(const struct attempt_use *use)
{
    return json_pack("[I i I I I I]", (json_int_t)use->job, use->attempt, (json_int_t)use->cpu_ms,
                     (json_int_t)use->mem_mean, (json_int_t)use->mem_peak,
                     (json_int_t)use->gpu_permille);
}

void question_find_use(const json_t *running, struct attempt_use *use)
{
    int64_t *const figures[] = { &use->cpu_ms, &use->mem_mean, &use->mem_peak, &use->gpu_permille };
    JSON_FOREACH(row, running) {
        if (json_integer_value(json_array_get(row, 0)) != use->job ||
            json_integer_value(json_array_get(row, 1)) != use->attempt)
            continue;
        for (size_t figure = 0; figure < COUNT_OF(figures); figure++)
            *figures[figure] = json_integer_value(json_array_get(row, 2 + figure));
    }
}
