/* backend.h - somewhere that attempts run.
 *
 * The daemon calls prepare(), commits the attempt, then calls start(). After a restart it calls
 * recover() for each attempt that is stored as running. Either way exactly one event follows, maybe
 * before the call returns. Once that event's result is committed, it calls forget(). No call
 * blocks, and jobs outlive the backend.
 *
 * A backend with a queue of its own, as the other engines have, is given attempts by submit()
 * instead, and stores and recovers them itself. Of the rest it need have only stop() and enter().
 */
#pragma once

#include "base/os/process.h"
#include "model/job.h"
#include "model/launch.h"

struct backend;

struct attempt_id {
    int64_t job;
    int number;
};

struct backend_events {
    void *context;
    /* The attempt's last process is gone. */
    void (*ended)(void *context, int64_t job, const struct outcome *outcome);
    /* The attempt is over, and certainly never ran the command. `trouble` is what would stop other
     * attempts too, such as a full disk; NULL if there is none. */
    void (*unstarted)(void *context, int64_t job, const char *trouble);
};

struct backend_ops {
    const char *name; /* stored with each attempt */

    /* Returns a handle to store with the attempt and give to recover(); good until the next call.
     */
    const char *(*prepare)(struct backend *backend, struct attempt_id id);
    /* Takes `client`, the connection of an attached job; -1 for any other. */
    void (*start)(struct backend *backend, const struct launch *launch, int client);
    /* Fails if it cannot tell how the attempt stands. */
    int (*recover)(struct backend *backend, struct attempt_id id, const char *handle,
                   struct error *err);
    void (*forget)(struct backend *backend, struct attempt_id id);

    /* Adds its word to the scheduler's, for those who control the job. */
    void (*explain)(struct backend *backend, int64_t job, struct reason *reason);

    /* For a backend with a queue; else NULL. submit() and stop() are called before the commit. */
    void (*submit)(struct backend *backend, struct attempt_id id, const struct needs *needs);
    bool (*has)(struct backend *backend, int64_t job, bool *ret_stopping);
    /* Where the job is, as `remote` in its JSON; NULL if it has no such job. */
    json_t *(*describe)(struct backend *backend, int64_t job);

    /* These do nothing to a job that has just ended. */
    void (*stop)(struct backend *backend, int64_t job, bool force);
    /* It ends with this reason: by a request and then SIGKILL, or with no grace by that at once.
     * One that ignores a preemption and succeeds within the grace ends with no reason. */
    void (*fail)(struct backend *backend, int64_t job, const struct reason *reason,
                 int64_t grace_ms);
    /* Its time limit stands still while it is paused. Ending it ends a pause. */
    void (*pause)(struct backend *backend, int64_t job, bool paused);
    /* It has this much memory that its processes do not show, as on a unified card. That counts
     * for a few seconds, unless it is said again. */
    void (*charge)(struct backend *backend, int64_t job, int64_t bytes);
    /* Adds a line to its log, or to the stderr of its `tessel run`. */
    void (*say)(struct backend *backend, int64_t job, const char *text);
    void (*signal)(struct backend *backend, int64_t job, int signal, enum signal_target target);
    void (*limit)(struct backend *backend, int64_t job, int64_t limit_ms);
    /* To the CPUs of this grant. Where there are cpusets, it is there when this returns. */
    void (*move)(struct backend *backend, int64_t job, const struct grant *grant);

    /* Makes a process of this host part of a running job, and appends the variables that it should
     * have. EBUSY: the job is still starting. */
    int (*enter)(struct backend *backend, const struct launch *launch, struct process_id guest,
                 struct strv *forced, struct strv *defaults, struct error *err);

    /* Once recovery is committed: drop what is left of attempts that are not running. */
    void (*tidy)(struct backend *backend);
    /* The running job that a process of this host is inside, or 0. */
    int64_t (*enclosing_job)(struct backend *backend, pid_t pid);
    void (*free)(struct backend *backend);
};

struct backend {
    const struct backend_ops *ops;
    struct backend_events events;
};

struct event_base;
struct enforcer;

/* Runs attempts on this host, each under a shim. The working directory must be the state folder,
 * and `enforcer` must outlive the backend. */
int local_backend_new(struct event_base *loop, const char *state_dir, struct enforcer *enforcer,
                      struct backend_events events, struct backend **ret, struct error *err);
