/* slices.h - requests that take long are worked on for a few milliseconds in each turn, so that
 * they hold up nobody else. What each slice has changed is committed with its turn. */
#pragma once

#include "daemon/core/request.h"

extern const struct service slices_service;

enum { WORK_REMAINS = 1 };

struct sliced_work {
    /* Does about a millisecond's worth, and appends to the JSON text of the result. Returns 0 when
     * that is complete, or WORK_REMAINS, or fails. */
    int (*step)(const struct request *request, void *state, struct strbuf *result,
                struct error *err);
    /* Others are about to have their turn. May be NULL. */
    void (*pause)(const struct request *request, void *state);
    /* Also if the daemon drops the work, as it does to rebuild its state. */
    void (*free)(void *state);
};

/* Takes `state`, and does the first slice. The operation returns what this does. */
int request_in_slices(const struct request *request, const struct sliced_work *work, void *state);

/* The same for work that nobody waits for, whose request has no connection. */
void slices_add(struct daemon *daemon, const struct sliced_work *work, void *state);
bool slices_remain(const struct daemon *daemon);
/* For a daemon that is about to stop or to rebuild its state: does all that is left. */
void slices_finish(struct daemon *daemon);

/* For step(): appends a value, which it consumes. */
void result_add(struct strbuf *result, json_t *value);
