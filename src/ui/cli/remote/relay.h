/* relay.h - joins this process's streams, terminal and signals to a command on another host. */
#pragma once

#include "ui/cli/remote/session.h"

struct relay {
    const char *host;
    const char *forward; /* for ssh -L; may be NULL */
    bool reads_stdin;
    bool runs_job;     /* so signals are the job's to answer, and a lost connection ends it */
    bool takes_screen; /* which must be given back if the connection is lost */
    bool prints_ids;   /* so its stdout is kept apart from all else, to see whether it has */
    int64_t deadline;  /* on the steady clock, or NEVER; then it fails with ETIME */

    /* These start as 0, and last from one run to the next. */
    bool was_sent;
    size_t printed; /* on stdout, or a screen that it takes; a next run's stdout leaves that out */
};

/* Consumes the request. Returns a status as from wait(), which is that of a signal too if one ends
 * the attempt. Fails with EUNREACHED. */
int relay_run(struct relay *relay, json_t *request, struct error *err);
