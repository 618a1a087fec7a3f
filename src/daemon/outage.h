/* outage.h - waiting for the disk under the state folder, and telling clients so. */
#pragma once

#include "daemon/daemon.h"

/* Answers requests with `cause` until it is worth starting again, or the daemon is told to stop. Of
 * the daemon it needs only the loop and the paths, and it leaves its server there to be freed. */
int outage_sit_out(struct daemon *daemon, int folder, struct error cause, struct error *err);
