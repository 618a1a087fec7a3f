#include "ui/top/top.h"

#include <inttypes.h>

#include "api/wire.h"
#include "base/clock.h"
#include "base/os/lines.h"
#include "model/selector.h"
#include "ui/term/job_words.h"
#include "ui/top/scene.h"

enum { REQUEST_SCENE = 1, REQUEST_CANCEL };
enum {
    PAUSE_MS = 1000,
    PAUSE_MAX_MS = 15000,
    REST_FACTOR = 20, /* so that one viewer takes at most 5% of the daemon's time */
    SILENCE_MS = 3000,
};

int feed_open(struct feed *feed, struct error *err)
{
    *feed = (struct feed){ 0 };
    return client_open(CLIENT_START_DAEMON, &feed->client, err);
}

void feed_close(struct feed *feed)
{
    client_close(feed->client);
    json_decref(feed->scene);
    free(feed->refusal);
    free(feed->message);
}

int feed_socket(const struct feed *feed)
{
    return feed->client ? client_socket(feed->client) : -1;
}

int feed_timeout_ms(const struct feed *feed)
{
    return feed->asked_at ? PAUSE_MS : MIN(clock_timeout_until(feed->due_at), PAUSE_MS);
}

void feed_refresh(struct feed *feed)
{
    feed->due_at = clock_steady_ms();
}

void feed_set_message(struct feed *feed, char *message)
{
    free(feed->message);
    feed->message = message;
}

const char *feed_error(const struct feed *feed)
{
    if (!feed->client)
        return "the daemon is not running; waiting for `tessel daemon start`";
    if (feed->asked_at && clock_steady_ms() - feed->asked_at > SILENCE_MS)
        return "the daemon does not answer";
    return feed->refusal;
}

/* A failure shows when the answer is read. */
static void send_request(struct feed *feed, int id, const char *op, json_t *params)
{
    lines_send(feed_socket(feed),
               json_pack("{si si ss so}", "v", WIRE_VERSION, "id", id, "op", op, "params", params));
}

void feed_cancel(struct feed *feed, int64_t id)
{
    struct selector one = { .ranges = &(struct id_range){ id, id }, .n_ranges = 1 };
    send_request(feed, REQUEST_CANCEL, "cancel",
                 json_pack("{so}", "select", selector_to_json(&one)));
}

static char *refusal_in(const json_t *reply)
{
    return json_get_text(json_object_get(reply, "error"), "text");
}

static void take_scene(struct feed *feed, const json_t *reply)
{
    int64_t now = clock_steady_ms();
    int64_t usual_ms = MIN(now - feed->asked_at, feed->took_ms); /* one stall says nothing */
    feed->took_ms = now - feed->asked_at;
    feed->due_at = now + MAX(PAUSE_MS, MIN(REST_FACTOR * usual_ms, PAUSE_MAX_MS));
    feed->asked_at = 0;
    free(feed->refusal);
    feed->refusal = refusal_in(reply);
    if (!feed->refusal) {
        json_decref(feed->scene);
        feed->scene = json_incref(json_object_get(reply, "result"));
    }
}

static char *cancel_outcome(const json_t *result)
{
    const json_t *skipped = json_array_get(json_object_get(result, "skipped"), 0);
    AUTO_FREE char *why = json_get_text(skipped, "text");
    AUTO_FREE char *ids = ranges_text(json_object_get(result, "changed"));
    return why ? xasprintf("job %" PRId64 " is left as it is: %s", json_get_int(skipped, "id"), why)
               : xasprintf("cancelled %s%s", *ids ? "job " : "nothing", ids);
}

static void take_reply(struct feed *feed, const json_t *reply)
{
    if (json_get_int(reply, "id") == REQUEST_CANCEL) {
        feed_set_message(feed,
                         refusal_in(reply) ?: cancel_outcome(json_object_get(reply, "result")));
        feed_refresh(feed);
    } else if (!json_object_get(reply, "event")) {
        take_scene(feed, reply);
    }
}

static void take_replies(struct feed *feed)
{
    struct error ignored;
    int got;
    for (json_t *reply; (got = client_next_event(feed->client, 0, &reply, &ignored)) > 0;) {
        take_reply(feed, reply);
        json_decref(reply);
    }
    if (got < 0) {
        client_close(TAKE(feed->client));
        feed->asked_at = 0;
    }
}

void feed_advance(struct feed *feed, int queue_length)
{
    if (feed->client)
        take_replies(feed);
    int64_t now = clock_steady_ms();
    if (feed->asked_at || now < feed->due_at)
        return;
    feed->due_at = now + PAUSE_MS;
    struct error ignored;
    if (!feed->client && client_open(CLIENT_EXISTING_DAEMON, &feed->client, &ignored) < 0)
        return;
    feed->asked_at = now;
    send_request(feed, REQUEST_SCENE, "scene", json_pack("{si}", "limit", queue_length));
}
