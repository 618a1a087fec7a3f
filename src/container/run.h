/* run.h - the `podman run` of one part. */
#pragma once

#include "container/keeper.h"
#include "container/podman.h"

/* `channel` is for its tessel-init. Returns once that may start the command, or never will. */
int run_part(const struct keeper *keeper, size_t part, int channel, struct podman *ret,
             struct error *err);
