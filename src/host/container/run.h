/* run.h - the `podman run` of one part. */
#pragma once

#include "host/container/keeper.h"
#include "host/container/podman.h"

/* `channel` is for its tessel-init. Returns once that may start the command, or never will. */
int run_part(const struct keeper *keeper, size_t part, int channel, struct podman *ret,
             struct error *err);

/* Returns once its program has started. */
int run_service(const struct keeper *keeper, size_t part, struct service *ret, struct error *err);
/* Also waits for the main part, which is the first. */
void run_stop_services(struct service *services, size_t count);
