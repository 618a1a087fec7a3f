/* terminal.h - the shim's side of a job with a terminal of its own; see exec/terminal_protocol.h.
 *
 * The keeper and its tmux are processes of the job, but are spared every signal short of SIGKILL,
 * so that the screen stays while the job's programs save their work. For any other job, nothing
 * here does anything. Times are on the steady clock. */
#pragma once

#include "base/os/process.h"
#include "model/job.h"

struct shim;

struct terminal {
    int socket; /* to the keeper; -1 if there is none */
    pid_t keeper;
    bool closed;
    int64_t limit_at, warn_at; /* as last shown */
    int64_t attach_by, hang_up_at;
};

#define TERMINAL_NONE                                                                              \
    {                                                                                              \
        .socket = -1, .warn_at = NEVER, .attach_by = NEVER, .hang_up_at = NEVER                    \
    }

/* Returns the keeper's end of the socket, to be the first process's stdin until it calls
 * terminal_enter(). That starts the keeper, and puts the terminal in place of all three streams. */
int terminal_open(struct shim *shim, struct error *err);
void terminal_enter(const struct shim *shim, struct strv *env);

/* Takes the keeper and all beneath it out of the list. */
void terminal_spare(struct shim *shim, struct processes *list);

/* False if there is no screen to say it on. */
bool terminal_say(struct shim *shim, const char *text);

/* Tells the user of each. */
void terminal_on_stop(struct shim *shim, const struct reason *reason, int64_t grace_ms);
void terminal_on_pause(struct shim *shim);

/* For each turn, and at the latest at terminal_due_at(). `limit_at` may be NEVER. Returns false,
 * with the reason, if the job is to be stopped. */
bool terminal_keep_time(struct shim *shim, int64_t limit_ms, int64_t limit_at, struct reason *ret);
int64_t terminal_due_at(const struct terminal *terminal);

/* Once the first process has ended. Unless `at_once`, only if no other program needs it. */
void terminal_close(struct shim *shim, bool at_once);
