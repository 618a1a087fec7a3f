/* autostart.h - start the daemon on demand. */
#pragma once

#include "base/os/paths.h"

/* Returns a connection to the daemon of the open state folder, starting one unless some other
 * client gets there first. Fails with EDEADLK inside one of that daemon's own jobs, where it would
 * be killed along with the job; with ENOTCONN if it is for root or systemd to start. */
int autostart_connect(const struct paths *paths, int folder, struct error *err);

/* Fails with ENOTCONN, and what to do instead, unless the caller may. `folder` may be negative. */
int autostart_check(const struct paths *paths, int folder, struct error *err);
