/* near.h - runs a command on one host, as if it ran here: its streams, terminal and signals. */
#pragma once

#include "ui/cli/cli.h"

/* Returns its exit status, or dies of the signal that it did. Fails with EUNREACHED. A submission
 * whose connection is lost is made again, with the same key. */
int near_run(const char *host, const struct args *args, const json_t *request, struct error *err);
