/* gate.h - how `run` starts its command, whose process waits until the shim has confined it. */
#pragma once

#include "api/client.h"
#include "model/job.h"
#include "ui/cli/parent.h"

struct gated_command {
    char **argv;
    const struct context *caller; /* only its signals */
    struct reason *failure;
};

/* Answers the shim's `grant`. ECONNRESET: the shim went away first, and the command has not run.
 * If a signal other than SIGKILL ends the process before the shim has answered, this one dies of it
 * too. */
int gate_start(struct client *client, const json_t *grant, struct gated_command command,
               struct parent *parent, struct error *err);
