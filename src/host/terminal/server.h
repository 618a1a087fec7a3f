/* server.h - the tmux server behind a job's terminal. It has one pane, and reads no user's
 * configuration. Nothing of the job's command passes through it. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/json/json.h"

struct server {
    const char *folder, *name; /* of its socket */
    const char *job;
    pid_t pid, pane;
    char tty[64];
};

/* The pane runs `tessel-terminal pane`, and all that it shows is copied to the named pipe. */
int server_start(struct server *server, const char *pipe, struct error *err);

/* From now on, `tessel attach` finds it. */
int server_publish(const struct server *server, struct error *err);

/* `order` is the shim's, with "ends_in_ms". */
void server_show_limit(const struct server *server, const json_t *order);
