/* anchor.h - the one process of tessel-jobs.service.
 *
 * systemd cannot restart a service whose cgroup hands controllers down, so jobs live in a second
 * unit that is never restarted. This keeps that unit alive, and tells the daemon where it is. */
#pragma once

#include "base/error.h"

/* Returns when systemd stops it; no other sender's SIGTERM may end every job. */
int anchor_run(struct error *err);

/* For cgroup_tree_open(); NULL if there is no anchor. The caller frees it. */
char *anchor_read(void);
