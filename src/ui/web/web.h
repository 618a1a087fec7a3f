/* web.h - the parts of tessel-web. */
#pragma once

#include <event2/http.h>

#include "api/client.h"
#include "ui/web/guard.h"

/* site.c: the HTTP server, with the limits that docs/dashboard.md lists. */

/* Takes `listener` and `client`, and serves until a signal or, if it is the daemon's `shared`
 * dashboard, the client's end. Any other also serves its user's own jobs. */
int site_serve(int listener, const struct guard *guard, struct client *client, bool shared,
               struct error *err);

/* source.c: fetches the daemon's answers, and caches them for all visitors.
 *
 * Each is kept for many times as long as it took, so the daemon's part of the work is bounded
 * however many pages are open. With no page open, nothing is asked. */

/* Takes `client`. If it is the daemon's `only` connection for this program, its end ends the loop;
 * otherwise another is made whenever a daemon runs. */
struct source *source_new(struct event_base *loop, struct client *client, bool only);
void source_free(struct source *source);

/* An operation of the daemon's, and how its result is served. */
struct topic {
    const char *op;
    bool follows; /* as an event of the same name, which tessel-report makes */
    int64_t kept_ms;
    const char *type;
    void (*write)(struct strbuf *out, const json_t *result);
};

/* Answers now or later. Requests with the same `key` share an answer. Consumes `params`. */
void source_answer(struct source *source, struct evhttp_request *request, const struct topic *topic,
                   const char *key, json_t *params);
/* Past the cache. Consumes `params`. */
int source_call(struct source *source, const char *op, json_t *params, json_t **ret,
                struct error *err);
/* After a change that its maker should see at once. */
void source_expire(struct source *source);

/* routes.c: what anybody may see. */
void routes_answer(struct source *source, struct evhttp_request *request, const char *path,
                   const struct evkeyvalq *query);

/* own.c: the commands and logs of this user's jobs, and acting on them. `path` follows OWN_ROUTE.
 */

#define OWN_ROUTE "/api/own"

void own_answer(struct source *source, struct evhttp_request *request, const char *path,
                const struct evkeyvalq *query);

/* reply.c: sends HTTP responses, with the security headers. Each ends its request. */

enum { HTTP_UNAUTHORIZED = 401, HTTP_FORBIDDEN = 403, HTTP_CONFLICT = 409 };

#define JSON_TYPE "application/json"

void reply(struct evhttp_request *request, int status, const char *type, const char *body,
           size_t size);
void reply_text(struct evhttp_request *request, int status, const char *text);
void reply_json(struct evhttp_request *request, const json_t *body);
/* For what the daemon refused, or could not be asked. */
void reply_failure(struct evhttp_request *request, const struct error *err);

/* metrics.c: the daemon's `metrics`, in Prometheus's text format. Pure. */

#define METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"

void metrics_write(struct strbuf *out, const json_t *figures);
