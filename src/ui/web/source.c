#include "ui/web/web.h"

#include <event2/event.h>
#include <string.h>

#include "base/clock.h"
#include "base/map.h"

enum { KEPT_FOR_TIMES = 30, KEPT_AT_MOST_MS = 15000, ANSWERS_MAX = 64, WAITERS_MAX = 1000 };

struct answer {
    struct map_entry entry;
    char *key;
    const struct topic *topic;
    struct strbuf text;
    int64_t asked_at, took_ms, good_until, wanted_at;
    struct evhttp_request **waiters;
    size_t n_waiters;
    json_t *params; /* until it is asked for */
    bool awaited;   /* its event is on the way */
    bool expired;   /* while it was, so it is not to be kept */
};

struct source {
    struct event_base *loop;
    struct client *client; /* NULL while there is no daemon */
    struct event *readable;
    bool only;
    struct map answers;
};

static void give(const struct answer *answer, struct evhttp_request *request)
{
    reply(request, HTTP_OK, answer->topic->type, strbuf_text(&answer->text), answer->text.length);
}

static void keep(struct answer *answer, const json_t *result)
{
    strbuf_free(&answer->text);
    answer->topic->write(&answer->text, result);
    int64_t now = clock_steady_ms();
    int64_t usual_ms = MIN(now - answer->asked_at, answer->took_ms); /* one stall says nothing */
    answer->took_ms = now - answer->asked_at;
    answer->good_until =
        answer->expired
            ? 0
            : now + MAX(answer->topic->kept_ms, MIN(usual_ms * KEPT_FOR_TIMES, KEPT_AT_MOST_MS));
}

/* `failure` is NULL if the answer is there. */
static void release_waiters(struct answer *answer, const struct error *failure)
{
    for (size_t i = 0; i < answer->n_waiters; i++)
        if (failure)
            reply_failure(answer->waiters[i], failure);
        else
            give(answer, answer->waiters[i]);
    free(TAKE(answer->waiters));
    json_decref(TAKE(answer->params));
    answer->n_waiters = 0;
    answer->awaited = false;
}

static void drop(struct source *source, struct answer *answer)
{
    map_remove(&source->answers, answer);
    strbuf_free(&answer->text);
    free(answer->key);
    free(answer);
}

static void disconnect(struct source *source)
{
    struct error gone;
    error_format(&gone, ECONNRESET, "the daemon is not running");
    MAP_FOREACH(struct answer, answer, &source->answers) {
        release_waiters(answer, &gone);
        drop(source, answer);
    }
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

int source_call(struct source *source, const char *op, json_t *params, json_t **ret,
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

static void ask(struct source *source, struct answer *answer)
{
    AUTO_JSON json_t *result = NULL;
    struct error err;
    answer->asked_at = clock_steady_ms();
    answer->expired = false;
    if (source_call(source, answer->topic->op, TAKE(answer->params), &result, &err) < 0) {
        release_waiters(answer, &err);
    } else if (answer->topic->follows) {
        answer->awaited = true;
    } else {
        keep(answer, result);
        release_waiters(answer, NULL);
    }
}

/* The one whose event is on the way, or else the one that has been wanted longest; or NULL. */
static struct answer *first_in_line(const struct source *source, const char *op)
{
    struct answer *first = NULL;
    MAP_FOREACH(struct answer, it, &source->answers) {
        if (!it->n_waiters || strcmp(it->topic->op, op) != 0)
            continue;
        if (it->awaited)
            return it;
        first = first && first->wanted_at <= it->wanted_at ? first : it;
    }
    return first;
}

/* One of an operation at a time, since an event does not say which question it answers. */
static void ask_next(struct source *source, const char *op)
{
    for (struct answer *it; (it = first_in_line(source, op)) && !it->awaited;)
        ask(source, it);
}

static void take_event(struct source *source, const json_t *event)
{
    struct answer *answer = first_in_line(source, json_get_string(event, "event") ?: "");
    if (!answer || !answer->awaited)
        return;
    const json_t *result = json_object_get(event, "result");
    struct error err;
    if (result)
        keep(answer, result);
    else
        error_format(&err, EIO, "tessel-report %s", json_get_string(event, "failure") ?: "failed");
    release_waiters(answer, result ? NULL : &err);
    ask_next(source, answer->topic->op);
}

static void on_readable(evutil_socket_t socket, short what, void *argument)
{
    (void)socket, (void)what;
    struct source *source = argument;
    struct error err;
    int result;
    for (json_t *event; (result = client_next_event(source->client, 0, &event, &err)) > 0;
         json_decref(event))
        take_event(source, event);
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
    free(source);
}

void source_expire(struct source *source)
{
    MAP_FOREACH(struct answer, answer, &source->answers) {
        answer->good_until = 0;
        answer->expired = true;
    }
}

/* False if every answer is being waited for. */
static bool make_room(struct source *source)
{
    struct answer *stalest = NULL;
    if (map_count(&source->answers) < ANSWERS_MAX)
        return true;
    MAP_FOREACH(struct answer, it, &source->answers)
        if (!it->n_waiters && (!stalest || it->good_until < stalest->good_until))
            stalest = it;
    if (stalest)
        drop(source, stalest);
    return stalest;
}

void source_answer(struct source *source, struct evhttp_request *request, const struct topic *topic,
                   const char *key, json_t *params)
{
    AUTO_JSON json_t *question = params;
    struct answer *answer = map_find(&source->answers, key, strlen(key));
    if (!answer && make_room(source)) {
        answer = xmalloc(sizeof *answer);
        *answer = (struct answer){ .key = xstrdup(key), .topic = topic };
        map_add(&source->answers, answer, answer->key, strlen(key));
    }
    if (!answer || answer->n_waiters == WAITERS_MAX) {
        reply_text(request, HTTP_SERVUNAVAIL, "too many wait for answers; ask again later");
    } else if (clock_steady_ms() < answer->good_until) {
        give(answer, request);
    } else {
        if (!answer->n_waiters) {
            answer->params = TAKE(question);
            answer->wanted_at = clock_steady_ms();
        }
        APPEND(answer->waiters, answer->n_waiters) = request;
        ask_next(source, topic->op);
    }
}
