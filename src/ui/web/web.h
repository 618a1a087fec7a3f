/* web.h - the parts of tessel-web. */
#pragma once

#include <event2/http.h>

#include "api/client.h"
#include "ui/web/guard.h"

/* site.c: the HTTP server, with the routes and limits that docs/dashboard.md lists. */

/* Takes `listener` and `client`, and serves until a signal or, with `only`, the client's end. */
int site_serve(int listener, const struct guard *guard, struct client *client, bool only,
               struct error *err);

/* source.c: fetches the daemon's answers, and caches them for all visitors.
 *
 * Each is kept for many times as long as it took, so the daemon's part of the work is bounded
 * however many pages are open. With no page open, nothing is asked. */

/* Takes `client`. If it is the daemon's `only` connection for this program, its end ends the loop;
 * otherwise another is made whenever a daemon runs. */
struct source *source_new(struct event_base *loop, struct client *client, bool only);
void source_free(struct source *source);

/* Answers a request for data, now or later. `period` is the query's, and may be NULL. */
void source_answer(struct source *source, struct evhttp_request *request, const char *path,
                   const char *period);

/* reply.c: sends HTTP responses, with the security headers. Each ends its request. */

enum { HTTP_UNAUTHORIZED = 401, HTTP_FORBIDDEN = 403 };

#define JSON_TYPE "application/json"

void reply(struct evhttp_request *request, int status, const char *type, const char *body,
           size_t size);
void reply_text(struct evhttp_request *request, int status, const char *text);
/* For what the daemon refused, or could not be asked. */
void reply_failure(struct evhttp_request *request, const struct error *err);

/* metrics.c: the daemon's `metrics`, in Prometheus's text format. Pure. */

#define METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"

void metrics_write(struct strbuf *out, const json_t *figures);
