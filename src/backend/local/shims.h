/* shims.h - shims, each in a session of its own and a child of the caller, to be reaped.
 *
 * A shim takes attempts over a channel, one at a time, and exits once that is closed and it has
 * none. Starting one costs as much as a short job, so those whose jobs were short are used again.
 * A second after the last, none is left and nothing wakes. */
#pragma once

#include "backend/backend.h"
#include "host/exec/record.h"
#include "model/hook.h"

struct event_base;
struct shims;

int shims_new(struct event_base *loop, const char *state_dir, struct shims **ret,
              struct error *err);
/* Takes NULL. */
void shims_free(struct shims *shims);

/* A launch will follow soon. */
void shims_warm_up(struct shims *shims);
/* `control` and `client` stay open in the caller; `client` may be -1. */
int shims_launch(struct shims *shims, const struct launch *launch, int control, int client,
                 struct error *err);
/* The job's shim has let go of it, and may take another. */
void shims_give_back(struct shims *shims, int64_t job);

struct hook_start {
    enum hook_kind kind;
    struct attempt_id id;
    const json_t *order;
    const struct launch *launch; /* before a job; else NULL */
    int control, client;
};

/* Starts a tessel-hook, which has the attempt as a shim would. */
int shims_run_hook(const struct shims *shims, const struct hook_start *start, struct error *err);

/* Starts one that kills what a dead one has left. */
int shims_sweep(const struct shims *shims, int64_t job, const char *record, int control,
                bool shim_just_died, struct error *err);

/* Starts one that removes the scratch folders that no shim is left to remove. */
void shims_remove_scratch(const struct shims *shims);
/* Starts a tessel-container that removes those of an attempt from before a reboot. */
void shims_remove_containers(const struct shims *shims, int64_t job, const struct record *record);
