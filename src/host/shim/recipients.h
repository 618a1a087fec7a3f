/* recipients.h - which of a job's processes are sent a warning, or a request to stop.
 *
 * A program that catches the signal must have the time to save its work, so what it depends on is
 * skipped: its workers, the rest of its pipeline, and a launcher that would kill those. The rule,
 * as users read it, is under "Checkpoints" in docs/guides/researcher.md. */
#pragma once

#include "base/os/process.h"

struct occasion {
    int signal;
    bool must_stop;  /* the job is to start no further command */
    bool may_finish; /* one that ignores the signal is left to run on */
    bool again;      /* those that were asked first have had their turn */
};

struct recipients {
    struct processes asked;
    struct processes awaited;   /* those of them that are expected to act on it, and then end */
    struct processes skipped;   /* the others, but for shells that end when their program does */
    struct processes launchers; /* those of the skipped that would end all ranks when one exits */
    struct processes commands;  /* those whose failure after a warning their shell would hide */
    bool all_ignore;            /* or block it; only with `may_finish` */
};

/* In `job` parents come before their children, and so they do in the result: a shell that is
 * signalled after its command could start the next. */
struct recipients recipients_choose(const struct processes *job, struct occasion occasion);

void recipients_free(struct recipients *recipients);

bool recipients_is_shell(const char *program);
