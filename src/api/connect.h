/* connect.h - starts the daemon on demand, and tells the user when it is slow. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/os/paths.h"

/* Says on stderr, once, that the daemon keeps a command waiting. The command goes on
 * waiting, since what it asked may yet be done. */

/* Starts as { 0 }, and is set to that again whenever the daemon is heard. */
struct silence {
    int64_t since, looked_at; /* on the steady clock */
    int looks_on_disk;        /* in a row, that found the daemon waiting for storage */
    bool said;
};

/* poll() for one socket of the daemon's, until a time on the steady clock or NEVER. With `asked`,
 * the daemon owes an answer; otherwise only one that cannot run is remarked on. Returns false at
 * the deadline. */
bool silence_await(struct silence *silence, int socket, short events, int64_t deadline, bool asked);

/* For each step of a wait for a daemon that is starting. */
void silence_note_start(struct silence *silence, const char *state_dir);

/* Start the daemon on demand. */

/* Returns a connection to the daemon of the open state folder, starting one unless some other
 * client gets there first. Fails with EDEADLK inside one of that daemon's own jobs, where it would
 * be killed along with the job; with ENOTCONN if it is for root or systemd to start. */
int autostart_connect(const struct paths *paths, int folder, struct error *err);

/* Fails with ENOTCONN, and what to do instead, unless the caller may. `folder` may be negative. */
int autostart_check(const struct paths *paths, int folder, struct error *err);
