#include "tools/report/question.h"

#include <strings.h>

#include "base/clock.h"

enum { ROWS_DEFAULT = 1000, ROWS_MAX = 100000, FILTER_MAX_BYTES = 256 };

const char *grouping_name(enum grouping by)
{
    static const char *const names[GROUPINGS] = { "job", "user", "project", "department", "model" };
    return names[by];
}

int question_read(const json_t *params, struct question *ret, struct error *err)
{
    AUTO_FREE char *by = NULL;
    AUTO_FREE char *since = NULL;
    ret->limit = ROWS_DEFAULT;
    if (json_read_text(params, "by", FILTER_MAX_BYTES, &by, err) < 0 ||
        json_read_text(params, "since", FILTER_MAX_BYTES, &since, err) < 0 ||
        json_read_text(params, "user", FILTER_MAX_BYTES, &ret->user, err) < 0 ||
        json_read_text(params, "project", FILTER_MAX_BYTES, &ret->project, err) < 0 ||
        json_read_int(params, "limit", 1, ROWS_MAX, &ret->limit, err) < 0)
        return error_result(err);
    if (since && !parse_timestamp(since, &ret->since))
        return error_set(err, EINVAL, "\"since\" must be a time like 2026-03-01T09:00:00.000Z");
    while (by && strcasecmp(by, grouping_name(ret->by)) != 0)
        if (++ret->by == GROUPINGS)
            return error_set(
                err, EINVAL,
                "a report cannot be by '%.60s'; use job, user, project, department or model", by);
    return 0;
}

void question_free(struct question *question)
{
    free(question->user);
    free(question->project);
}

json_t *question_use_to_json(const struct attempt_use *use)
{
    return json_pack("[I i I I I I I]", (json_int_t)use->job, use->attempt,
                     (json_int_t)use->paused_ms, (json_int_t)use->cpu_ms, (json_int_t)use->mem_mean,
                     (json_int_t)use->mem_peak, (json_int_t)use->gpu_permille);
}

void question_find_use(const json_t *running, struct attempt_use *use)
{
    int64_t *const figures[] = { &use->paused_ms, &use->cpu_ms, &use->mem_mean, &use->mem_peak,
                                 &use->gpu_permille };
    JSON_FOREACH(row, running) {
        if (json_integer_value(json_array_get(row, 0)) != use->job ||
            json_integer_value(json_array_get(row, 1)) != use->attempt)
            continue;
        for (size_t figure = 0; figure < COUNT_OF(figures); figure++)
            *figures[figure] = json_integer_value(json_array_get(row, 2 + figure));
    }
}
