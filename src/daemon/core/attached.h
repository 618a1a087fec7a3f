/* attached.h - the clients of unfinished `tessel run` jobs.
 *
 * Such a job starts only while its client is connected, because the shim is handed that connection.
 * A client that hangs up is gone. One that has no connection, after a restart or a false start, is
 * waited for while its process exists. */
#pragma once

#include "daemon/core/daemon.h"
#include "daemon/core/service.h"

extern const struct service attached_service;

/* Whether this is such a job. */
bool attached_has(const struct daemon *daemon, int64_t job);
/* Forgets them all, so that their clients stay for the next daemon. */
void attached_let_go(struct daemon *daemon);

void attached_add(struct daemon *daemon, int64_t job, struct process_id client);
/* Fails unless the caller is the very process that submitted the job. */
int attached_connect(struct daemon *daemon, int64_t job, struct connection *connection,
                     struct error *err);

/* Gives up the job's connection and returns its socket, or -1. */
int attached_hand_over(struct daemon *daemon, int64_t job);

/* For each change of any job's state. */
void attached_note_state(struct daemon *daemon, int64_t job, enum job_state state);
