#include "ui/web/web.h"

#include <event2/event.h>
#include <string.h>

#include "base/clock.h"
#include "base/json/json.h"

enum {
    KEPT_FOR_TIMES = 30,
    KEPT_AT_MOST_MS = 15000,
    SCENE_KEPT_MS = 500,
    TIMELINE_KEPT_MS = 3000,
    WAITERS_MAX = 1000,
};

static const struct period {
    const char *name;
    int64_t ms;
} periods[] = { { "1h", HOUR_MS }, { "10m", 10 * MINUTE_MS }, { "6h", 6 * HOUR_MS },
                { "1d", DAY_MS },  { "7d", 7 * DAY_MS },      { "30d", 30 * DAY_MS } };

struct answer {
    struct strbuf text;
    int64_t asked_at, took_ms, good_until;
    struct evhttp_request **waiters;
    size_t n_waiters;
};

struct source {
    struct event_base *loop;
    struct client *client; /* NULL while there is no daemon */
    struct event *readable;
    bool only;
    struct answer scene, metrics, timelines[COUNT_OF(periods)];
    struct answer *awaited; /* the one timeline that is being made */
};

static bool is_fresh(const struct answer *answer)
{
    return clock_steady_ms() < answer->good_until;
}

static void keep(struct answer *answer, int64_t at_least_ms)
{
    int64_t now = clock_steady_ms();
    int64_t usual_ms = MIN(now - answer->asked_at, answer->took_ms); /* one stall says nothing */
    answer->took_ms = now - answer->asked_at;
    answer->good_until = now + MAX(at_least_ms, MIN(usual_ms * KEPT_FOR_TIMES, KEPT_AT_MOST_MS));
}

static void give(const struct answer *answer, struct evhttp_request *request, const char *type)
{
    reply(request, HTTP_OK, type, strbuf_text(&answer->text), answer->text.length);
}

/* `failure` is NULL if the answer is there. */
static void release_waiters(struct answer *answer, const struct error *failure)
{
    for (size_t i = 0; i < answer->n_waiters; i++)
        if (failure)
            reply_failure(answer->waiters[i], failure);
        else
            give(answer, answer->waiters[i], JSON_TYPE);
    free(TAKE(answer->waiters));
    answer->n_waiters = 0;
}

static void disconnect(struct source *source)
{
    struct error gone;
    error_format(&gone, ECONNRESET, "the daemon is not running");
    for (size_t i = 0; i < COUNT_OF(periods); i++)
        release_waiters(&source->timelines[i], &gone);
    source->awaited = NULL;
    if (source->readable)
        event_free(TAKE(source->readable));
    client_close(TAKE(source->client));
    if (source->only)
        event_base_loopbreak(source->loop);
}

static void on_readable(evutil_socket_t socket, short what, void *argument);

static void watch(struct source *source)
{
    source->readable = event_new(source->loop, client_socket(source->client), EV_READ | EV_PERSIST,
                                 on_readable, source);
    event_add(source->readable, NULL);
}

static int call(struct source *source, const char *op, json_t *params, json_t **ret,
                struct error *err)
{
    if (!source->client &&
        (source->only || client_open(CLIENT_EXISTING_DAEMON, &source->client, err) < 0)) {
        json_decref(params);
        return error_set(err, ECONNRESET, "the daemon is not running");
    }
    if (!source->readable)
        watch(source);
    /* An event may come with the reply, and then the socket will not tell of it. */
    event_active(source->readable, EV_READ, 0);
    return client_call(source->client, op, params, ret, err);
}

static void ask_next_timeline(struct source *source)
{
    for (size_t i = 0; i < COUNT_OF(periods) && !source->awaited; i++) {
        struct answer *answer = &source->timelines[i];
        struct error err;
        if (!answer->n_waiters)
            continue;
        answer->asked_at = clock_steady_ms();
        json_t *since = json_from_time(clock_wall_ms() - periods[i].ms);
        if (call(source, "timeline", json_pack("{so}", "since", since), NULL, &err) < 0)
            release_waiters(answer, &err);
        else
            source->awaited = answer;
    }
}

static void take_timeline(struct source *source, const json_t *event)
{
    struct answer *answer = TAKE(source->awaited);
    const json_t *result = json_object_get(event, "result");
    struct error err;
    if (result) {
        strbuf_free(&answer->text);
        json_write_compact(&answer->text, result);
        keep(answer, TIMELINE_KEPT_MS);
    } else {
        error_format(&err, EIO, "tessel-report %s", json_get_string(event, "failure") ?: "failed");
    }
    release_waiters(answer, result ? NULL : &err);
    ask_next_timeline(source);
}

static void on_readable(evutil_socket_t socket, short what, void *argument)
{
    (void)socket, (void)what;
    struct source *source = argument;
    struct error err;
    int result;
    for (json_t *event; (result = client_next_event(source->client, 0, &event, &err)) > 0;
         json_decref(event))
        if (source->awaited && json_member_is(event, "event", "timeline"))
            take_timeline(source, event);
    if (result < 0)
        disconnect(source);
}

struct source *source_new(struct event_base *loop, struct client *client, bool only)
{
    struct source *source = xmalloc(sizeof *source);
    *source = (struct source){ loop, client, .only = only };
    watch(source);
    return source;
}

void source_free(struct source *source)
{
    disconnect(source);
    strbuf_free(&source->scene.text);
    strbuf_free(&source->metrics.text);
    for (size_t i = 0; i < COUNT_OF(periods); i++)
        strbuf_free(&source->timelines[i].text);
    free(source);
}

/* Asks the daemon, unless `answer` is still fresh. Consumes `params`. */
static void give_fresh(struct source *source, struct evhttp_request *request, const char *op,
                       json_t *params, struct answer *answer)
{
    bool metrics = answer == &source->metrics;
    if (!is_fresh(answer)) {
        AUTO_JSON json_t *result = NULL;
        struct error err;
        answer->asked_at = clock_steady_ms();
        if (call(source, op, TAKE(params), &result, &err) < 0) {
            reply_failure(request, &err);
            return;
        }
        strbuf_free(&answer->text);
        (metrics ? metrics_write : json_write_compact)(&answer->text, result);
        keep(answer, answer == &source->scene ? SCENE_KEPT_MS : 0);
    }
    json_decref(params);
    give(answer, request, metrics ? METRICS_TYPE : JSON_TYPE);
}

static void give_job(struct source *source, struct evhttp_request *request, const char *id)
{
    struct answer answer = { 0 };
    struct error err;
    int64_t number;
    if (parse_integer(id, 1, INT64_MAX, &number, &err) < 0)
        reply_text(request, HTTP_NOTFOUND, "a job's id is a number, such as 42");
    else
        give_fresh(source, request, "job", json_pack("{sI}", "id", (json_int_t)number), &answer);
    strbuf_free(&answer.text);
}

static void give_timeline(struct source *source, struct evhttp_request *request, const char *period)
{
    size_t at = 0;
    while (period && at < COUNT_OF(periods) && strcasecmp(period, periods[at].name) != 0)
        at++;
    struct answer *answer = &source->timelines[at];
    if (at == COUNT_OF(periods)) {
        reply_text(request, HTTP_BADREQUEST, "the period must be 10m, 1h, 6h, 1d, 7d or 30d");
    } else if (is_fresh(answer)) {
        give(answer, request, JSON_TYPE);
    } else if (answer->n_waiters == WAITERS_MAX) {
        reply_text(request, HTTP_SERVUNAVAIL, "too many wait for this; ask again later");
    } else {
        APPEND(answer->waiters, answer->n_waiters) = request;
        ask_next_timeline(source);
    }
}

void source_answer(struct source *source, struct evhttp_request *request, const char *path,
                   const char *period)
{
    static const char job_route[] = "/api/job/";
    if (strcmp(path, "/api/scene") == 0)
        give_fresh(source, request, "scene", NULL, &source->scene);
    else if (strcmp(path, "/api/timeline") == 0)
        give_timeline(source, request, period);
    else if (strncmp(path, job_route, strlen(job_route)) == 0)
        give_job(source, request, path + strlen(job_route));
    else if (strcmp(path, "/metrics") == 0)
        give_fresh(source, request, "metrics", NULL, &source->metrics);
    else
        reply_text(request, HTTP_NOTFOUND, "there is no such page");
}
