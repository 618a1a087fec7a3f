/* run.h - runs an administrator's command to its end, or to its time limit.
 *
 * An order is {"command", "folder", "timeout_ms", "env", "input", "about"}. `input` is the
 * command's stdin, and `about` names the job or the event in the log. */
#pragma once

#include "base/json/json.h"
#include "host/exec/hook_notes.h"

struct hook_run {
    enum hook_kind kind;
    const json_t *order;
    int record_fd;             /* where to note its process; -1 for nowhere */
    bool (*is_unwanted)(void); /* asked often, unless NULL: whether to stop it */
    struct hook_note note;
    bool stopped; /* because of that */
};

/* Fills in the note, and logs a failure. SIGCHLD must be blocked. */
void hook_run(struct hook_run *run);
