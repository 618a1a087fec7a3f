/* logins.h - keeping logins from the cards, by a device filter on systemd's user.slice.
 *
 * Every session and every user's manager is beneath that, and the system service's jobs are not.
 * The kernel keeps the filter while no daemon runs. A list of the devices is kept in the state
 * folder, from which tessel-logins.service sets it at boot, and if the slice is made anew. */
#pragma once

#include "host/cgroup/cgroup.h"

#define LOGINS_CGROUP "/sys/fs/cgroup/user.slice"

/* In place of those that were denied before; with none, it removes the filter and the list. */
int logins_deny(const struct devices *devices, struct error *err);
/* Makes the filter agree with the list, or with there being none. */
int logins_restore(struct error *err);

/* Those of the list that can still be trusted to be cards. The caller frees the items. */
struct devices logins_listed(void);
bool logins_have_filter(void);
