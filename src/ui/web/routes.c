/* From a path and a query to a question for the daemon. */
#include "ui/web/web.h"

#include <event2/keyvalq_struct.h>
#include <string.h>

#include "api/report.h"
#include "base/clock.h"
#include "base/os/zone.h"
#include "ui/term/report_csv.h"

/* `rest` is what follows the route's path. *ret is the caller's to free even on failure. */
typedef int params_fn(const char *rest, const struct evkeyvalq *query, json_t **ret,
                      struct error *err);

/* A form sends its empty fields too. */
static const char *given(const struct evkeyvalq *query, const char *name)
{
    const char *value = evhttp_find_header(query, name);
    return value && *value ? value : NULL;
}

static int job_params(const char *rest, const struct evkeyvalq *query, json_t **ret,
                      struct error *err)
{
    (void)query;
    int64_t id;
    if (parse_integer(rest, 1, INT64_MAX, &id, err) < 0)
        return error_set(err, ENOENT, "a job's id is a number, such as 42");
    *ret = json_pack("{sI}", "id", (json_int_t)id);
    return 0;
}

static int search_params(const char *rest, const struct evkeyvalq *query, json_t **ret,
                         struct error *err)
{
    (void)rest;
    static const char *const numbers[] = { "sweep", "offset", "limit" };
    int64_t number = 0;
    if (given(query, "fold") && parse_integer(given(query, "fold"), 0, 1, &number, err) < 0)
        return error_prefix(err, "fold");
    *ret = json_pack("{so so sb}", "q", json_from_text(given(query, "q")), "sort",
                     json_from_text(given(query, "sort")), "fold", (int)number);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        if (!given(query, numbers[i]))
            continue;
        if (parse_integer(given(query, numbers[i]), 0, INT64_MAX, &number, err) < 0)
            return error_prefix(err, "%s", numbers[i]);
        json_object_set_new(*ret, numbers[i], json_integer(number));
    }
    return 0;
}

/* Dates are read in the visitor's zone. */
static int report_params(const char *rest, const struct evkeyvalq *query, json_t **ret,
                         struct error *err)
{
    (void)rest;
    struct report_words words = {
        .by = given(query, "by"),
        .since = given(query, "since"),
        .until = given(query, "until"),
        .in = given(query, "in"),
        .user = given(query, "user"),
        .project = given(query, "project"),
        .limit = given(query, "limit"),
    };
    if (zone_check(given(query, "zone"), err) < 0)
        return error_result(err);
    char *outer = zone_enter(given(query, "zone") ?: getenv("TZ"));
    int result = report_question(&words, ret, err);
    zone_leave(&outer);
    return result;
}

static int timeline_params(const char *rest, const struct evkeyvalq *query, json_t **ret,
                           struct error *err)
{
    static const struct {
        const char *name;
        int64_t ms;
    } periods[] = { { "1h", HOUR_MS }, { "10m", 10 * MINUTE_MS }, { "6h", 6 * HOUR_MS },
                    { "1d", DAY_MS },  { "7d", 7 * DAY_MS },      { "30d", 30 * DAY_MS } };
    (void)rest;
    const char *period = given(query, "period") ?: periods[0].name;
    for (size_t i = 0; i < COUNT_OF(periods); i++)
        if (strcasecmp(period, periods[i].name) == 0)
            *ret = json_pack("{so}", "since", json_from_time(clock_wall_ms() - periods[i].ms));
    return *ret ? 0 : error_set(err, EINVAL, "the period must be 10m, 1h, 6h, 1d, 7d or 30d");
}

#define AS_JSON JSON_TYPE, json_write_compact
#define REPORT_KEYS "by", "since", "until", "in", "user", "project", "limit", "zone"

static const struct route {
    const char *path; /* more follows one that ends with a slash */
    struct topic topic;
    params_fn *params;
    const char *keys[8];
} routes[] = {
    { "/api/scene", { "scene", false, 500, AS_JSON }, .params = NULL },
    { "/api/job/", { "job", false, 0, AS_JSON }, .params = job_params },
    { "/api/jobs",
      { "search", true, 500, AS_JSON },
      search_params,
      { "q", "sort", "fold", "sweep", "offset", "limit" } },
    { "/api/timeline", { "timeline", true, 3000, AS_JSON }, timeline_params, { "period" } },
    { "/api/usage", { "usage", true, 3000, AS_JSON }, report_params, { REPORT_KEYS } },
    { "/api/usage.csv",
      { "report", true, 0, "text/csv; charset=utf-8", report_write_csv },
      report_params,
      { REPORT_KEYS } },
    { "/metrics", { "metrics", false, 0, METRICS_TYPE, metrics_write }, .params = NULL },
};

/* NULL if there is none. */
static const struct route *route_find(const char *path)
{
    for (const struct route *it = routes; it != routes + COUNT_OF(routes); it++) {
        size_t length = strlen(it->path);
        if (strncmp(path, it->path, length) == 0 && (!path[length] || path[length - 1] == '/'))
            return it;
    }
    return NULL;
}

void routes_answer(struct source *source, struct evhttp_request *request, const char *path,
                   const struct evkeyvalq *query)
{
    const struct route *route = route_find(path);
    AUTO_JSON json_t *params = NULL;
    struct error err;
    if (!route) {
        reply_text(request, HTTP_NOTFOUND, "there is no such page");
        return;
    }
    if (route->params && route->params(path + strlen(route->path), query, &params, &err) < 0) {
        reply_failure(request, &err);
        return;
    }
    AUTO_STRBUF struct strbuf key = { 0 };
    strbuf_puts(&key, path);
    for (size_t i = 0; i < COUNT_OF(route->keys) && route->keys[i]; i++) {
        const char *value = given(query, route->keys[i]) ?: "";
        strbuf_printf(&key, " %zu:%s", strlen(value), value);
    }
    source_answer(source, request, &route->topic, key.data, TAKE(params));
}
