/* connect.h - starts the daemon on demand, and tells the user when it keeps a command waiting. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/os/paths.h"

/* Times a wait for the daemon, so that a long one is reported on stderr, once. The command goes on
 * waiting, since its request may still succeed. Reset to { 0 } whenever the daemon answers. */
struct stall {
    int64_t since, checked_at; /* on the steady clock */
    int checks_on_disk;        /* consecutive checks that found it waiting for storage */
    bool reported;
};

/* poll() for one socket of the daemon's, until a time on the steady clock or NEVER. With `asked`, a
 * reply is due, and any long wait is reported; otherwise only a suspended or stuck daemon is.
 * Returns false at the deadline. */
bool stall_poll(struct stall *stall, int socket, short events, int64_t deadline, bool asked);

/* For each step of a wait for a daemon that is starting. */
void stall_check_start(struct stall *stall, const char *state_dir);

/* Returns a connection to the daemon of the open state folder, starting one unless some other
 * client gets there first. Fails with EDEADLK inside one of that daemon's own jobs, where it would
 * be killed along with the job; with ENOTCONN if it is for root or systemd to start. */
int autostart_connect(const struct paths *paths, int folder, struct error *err);

/* Fails with ENOTCONN, and what to do instead, unless the caller may. `folder` may be negative. */
int autostart_check(const struct paths *paths, int folder, struct error *err);
