/* outage.h - waiting for the disk under the state folder, and telling clients so. */
#pragma once

#include "daemon/daemon.h"

/* Answers requests with `cause` until it is worth starting again, or the daemon is told to stop.
 * The server then needs its own handlers back. */
void outage_sit_out(struct daemon *daemon, const struct error *cause);
