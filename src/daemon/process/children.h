/* children.h - programs that run beside the loop, with a time limit, such as the policy script. */
#pragma once

#include <stdint.h>

#include "base/os/identity.h"
#include "model/context.h"

struct event_base;
struct children;

struct child_order {
    char **argv, **env;
    /* In place of a program: runs in a forked copy of this process, with `argv[0]` as its name. */
    void (*function)(void *context);
    const char *cwd;
    const struct strbuf *input;
    int64_t timeout_ms;
    size_t output_limit;
    bool shares_log;                 /* its stderr is the daemon's own */
    const struct identity *identity; /* NULL for the daemon's own */
    const struct context *context;   /* with an identity: whose limits it gets; may be NULL */
};

/* `failure` is NULL, or completes "the program ...". */
typedef void child_done_fn(void *context, const char *failure, const struct strbuf *output);

/* From then on it reaps every child of this process. */
struct children *children_new(struct event_base *loop);
/* Leaves those that still run to finish, and calls nobody. Takes NULL. */
void children_free(struct children *children);

/* Calls `done` exactly once, and never before it returns. */
void children_start(struct children *children, const struct child_order *order, child_done_fn *done,
                    void *context);

/* Kills those that were started with this context, whose `done` is then not called. */
void children_cancel(struct children *children, const void *context);
