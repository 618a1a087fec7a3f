/* attach.h - an attached job: waits on the daemon, then runs the command under the eye of a shim,
 * to which the daemon has handed the same connection. docs/architecture.md lists the messages. */
#pragma once

#include "model/job.h"
#include "model/spec.h"

struct attachment {
    struct spec *spec; /* gets its `code` */
    char **argv;       /* what is executed; NULL for the spec's command */

    /* Called whenever the job has waited for `patience_ms`, which it may change; -1 is for ever. If
     * it fails, the job is given up. */
    int (*waiting)(struct attachment *attachment, struct error *err);
    int patience_ms;
    void (*granted)(struct attachment *attachment); /* before the command runs; may be NULL */
    void (*accepted)(const json_t *reply);          /* for the daemon's warnings */

    int64_t id; /* 0 until the job is accepted */
    int status; /* the command's, as from wait() */
    struct outcome outcome;
};

/* Returns once the job has ended, and the daemon knows. After a failure the command has not run:
 * EDEADLK means that the caller is inside a job, and ECANCELED that the job ended as it waited. */
int attach_run(struct attachment *attachment, struct error *err);

/* Fills it in, and tells the user of it. Does nothing for 0. */
void attach_give_port(struct strv *command, int port);

/* The job as it is now, or NULL. Only a job that has ended is worth starting a daemon for. */
json_t *attach_fetch_job(const struct attachment *attachment);
