/* requests.h - the operations of docs/wire.md. */
#pragma once

#include "daemon/daemon.h"

struct request {
    struct daemon *daemon;
    struct connection *connection;
    const json_t *params;
};

typedef int request_fn(const struct request *request, json_t **ret, struct error *err);

request_fn request_submit;
request_fn request_list, request_overview;
request_fn request_status;
request_fn request_cancel, request_hold, request_release, request_retry, request_signal,
    request_edit;
request_fn request_drain, request_resume;
request_fn request_offer, request_withdraw;

/* The server's handler. */
int request_dispatch(void *daemon, struct connection *connection, const char *op,
                     const json_t *params, json_t **ret, struct error *err);

/* Reads `select`, with `last` turned into an id and the ranges merged. Ids that were named alone go
 * to `ret_named`, sorted; one that does not exist is ENOENT. Both start as { 0 }, and are the
 * caller's to free even on failure. */
int request_selector(const struct request *request, struct selector *ret, struct ids *ret_named,
                     struct error *err);

/* The second half of that, for a selector that is already read. */
int request_resolve_ids(const struct request *request, struct selector *ret, struct ids *ret_named,
                        struct error *err);

/* A job that had to succeed and has not, or 0. */
int64_t find_failed_awaited(const struct daemon *daemon, const struct rules *rules);

bool is_drained(const struct daemon *daemon, enum drain_kind kind, const char *name);

/* Appends the first `limit` jobs that are running, or that are waiting. */
void select_running(const struct daemon *daemon, size_t limit, struct ids *out);
void select_waiting(const struct daemon *daemon, size_t limit, struct ids *out);
