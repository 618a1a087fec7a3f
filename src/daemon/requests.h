/* requests.h - the operations of docs/wire.md. */
#pragma once

#include "daemon/accounts.h"

struct request {
    struct daemon *daemon;
    struct connection *connection;
    const json_t *params;
    struct caller caller;
};

typedef int request_fn(const struct request *request, json_t **ret, struct error *err);

request_fn request_submit;
request_fn request_list, request_overview;
request_fn request_status, request_scene, request_job;
request_fn request_cancel, request_hold, request_release, request_retry, request_signal,
    request_edit;
request_fn request_drain, request_resume;
request_fn request_offer, request_withdraw, request_ask_offer;
request_fn request_serve, request_gitlab;
request_fn request_await, request_enter, request_doctor;
request_fn request_quota, request_report, request_history, request_timeline, request_metrics;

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

/* Fills in defaults and limits. */
int request_complete_needs(const struct request *request, struct needs *needs, struct error *err);

struct person request_person(const struct request *request);

/* Fails with EPERM if it is another user's, unless the caller is an administrator. */
int request_check_owner(const struct request *request, int64_t id, struct error *err);
/* Fails with EPERM, saying that only an administrator may do `what`. */
int request_check_admin(const struct request *request, const char *what, struct error *err);
/* For what a connection cannot do if it is to go to a shim. */
int request_check_unattached(const struct request *request, const char *what, struct error *err);

/* The process that asks, if it is certainly the caller's. */
int request_find_process(const struct request *request, struct process_id *ret, struct error *err);

/* A job that had to succeed and has not, or 0. */
int64_t find_failed_awaited(const struct daemon *daemon, const struct rules *rules);

bool is_drained(const struct daemon *daemon, enum drain_kind kind, const char *name);

/* `tessel status --json`, but for its jobs. */
json_t *machine_status_json(const struct daemon *daemon);
json_t *quota_tree_json(struct daemon *daemon);

/* Appends the first `limit` jobs that are running, or that are waiting. */
void select_running(const struct daemon *daemon, size_t limit, struct ids *out);
void select_waiting(const struct daemon *daemon, size_t limit, struct ids *out);

/* What a ping says of any daemon, working or not. */
json_t *request_describe_daemon(const struct daemon *daemon);
