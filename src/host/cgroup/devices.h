/* devices.h - keeping a cgroup's processes from opening some devices. */
#pragma once

#include "host/cgroup/cgroup.h"

/* For reading and writing. Making nodes stays allowed, which container runtimes need. */
int devices_forbid(const struct cgroup *cgroup, const struct devices *devices, struct error *err);

/* The same on a v2 folder, for all but root, in place of what the last call denied there. With no
 * devices it only removes that. Other programs' filters are left alone. */
int devices_forbid_users(const char *folder, const struct devices *devices, struct error *err);
bool devices_are_forbidden_to_users(const char *folder);
