/* source.h - fetches the daemon's answers, and caches them for all visitors.
 *
 * Each is kept for many times as long as it took, so the daemon's part of the work is bounded
 * however many pages are open. With no page open, nothing is asked. */
#pragma once

#include "api/client.h"

struct event_base;
struct evhttp_request;

/* Takes `client`. If it is the daemon's `only` connection for this program, its end ends the loop;
 * otherwise another is made whenever a daemon runs. */
struct source *source_new(struct event_base *loop, struct client *client, bool only);
void source_free(struct source *source);

/* Answers a request for data, now or later. `period` is the query's, and may be NULL. */
void source_answer(struct source *source, struct evhttp_request *request, const char *path,
                   const char *period);
