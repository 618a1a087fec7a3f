/* job_hooks.h - the administrator's commands around each attempt on this host.
 *
 * tessel-hook runs them, with the attempt's pipe, so an attempt lasts from the start of the one to
 * the end of the other and is recovered as any is. */
#pragma once

#include "backend/backend.h"
#include "model/hook.h"

struct job_hooks {
    void *context;
    /* As in tools/hook/run.h; NULL if there is no such hook. `outcome` is NULL unless the attempt
     * ran, or may have. */
    json_t *(*order)(void *context, enum hook_kind kind, int64_t job,
                     const struct outcome *outcome);
    /* The attempt has got past its before_job hook, at this time; 0 if it had none. It may be said
     * more than once. */
    void (*prepared)(void *context, int64_t job, int64_t at);
    /* `failure` is NULL, or as in a struct hook_note. That of a before_job hook comes just after
     * the backend's `unstarted`. */
    void (*ended)(void *context, enum hook_kind kind, int64_t job, const char *failure);
    /* For a job that waits with REASON_HOOK: how its hook last failed, or NULL. */
    const char *(*last_failure)(void *context, int64_t job);
};

/* Before the local backend starts or recovers anything. */
void local_set_hooks(struct backend *backend, struct job_hooks hooks);
