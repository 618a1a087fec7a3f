/* hook_notes.h - what tessel-hook adds to an attempt's record, in lines that record.h passes over.
 */
#pragma once

#include "base/os/process.h"
#include "model/hook.h"

/* The descriptors of tessel-hook, after a shim's first two. Its order is its stdin. */
enum { HOOK_LAUNCH_FD = 5 };

enum { HOOK_FAILURE_SIZE = 320 };

struct hook_note {
    bool began, ended;
    int64_t passed_at;         /* when a before_job hook let its job start; else 0 */
    struct process_id process; /* which leads a group; 0 until it is known */
    /* Completes "the hook ...", and has a colon before whatever the hook wrote. Empty if it
     * succeeded, or was stopped with its job. */
    char failure[HOOK_FAILURE_SIZE];
};

/* The latest for that hook; all 0 if there is none. */
struct hook_note hook_note_read(const char *record, enum hook_kind kind);
/* Returns 0 or -errno. */
int hook_note_write(int record_fd, enum hook_kind kind, const struct hook_note *note);
