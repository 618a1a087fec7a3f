/* shells.h - keeps a shell from hiding that a warned program gave up, as `train | tee log` would.
 *
 * Only a parent is told how a process ended. So the shell is paused, which leaves its command a
 * zombie whose status anybody can read. If that is a failure the shell gets the signal too, and
 * starts nothing more; otherwise it goes on as written. */
#pragma once

#include "base/os/process.h"

struct shells {
    struct shell *items;
    size_t count;
};

/* Pauses the command's parent; before the command is warned. */
void shells_hold(struct shells *shells, const struct process *command);

/* To be called often. Returns whether any is still held. */
bool shells_follow_up(struct shells *shells, int signal);

/* They go on. */
void shells_free(struct shells *shells);
