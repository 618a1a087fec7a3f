/* devices.h - keeping a cgroup's processes from opening some devices. */
#pragma once

#include "host/cgroup/cgroup.h"

/* For reading and writing. Making nodes stays allowed, which container runtimes need. */
int devices_forbid(const struct cgroup *cgroup, const struct devices *devices, struct error *err);
