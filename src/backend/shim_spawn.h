/* shim_spawn.h - start a shim, in a session of its own. */
#pragma once

#include "model/launch.h"

struct shim_spawner {
    char *program;
    char *state_dir;
    int log; /* the shims' stderr, whatever the daemon's is */
};

struct shim_order {
    const char *mode;
    int64_t job;
    const char *record;
    const struct launch *launch; /* NULL for a sweep */
    int control, client;         /* stay open in the caller; `client` may be -1 */
};

/* *ret is the caller's to free even on failure. */
int shim_spawner_init(struct shim_spawner *ret, const char *state_dir, struct error *err);
void shim_spawner_free(struct shim_spawner *spawner);

/* The shim is the caller's child, to be reaped. */
int shim_spawn(const struct shim_spawner *spawner, const struct shim_order *order,
               struct error *err);
