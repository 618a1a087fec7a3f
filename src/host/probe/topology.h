/* topology.h - this host's CPUs and memory, by hwloc. For tessel-probe only: it changes the
 * process's environment and widens its affinity. */
#pragma once

#include "model/hardware.h"

/* Gives the CPUs and the memory of this process's cpuset, whatever affinity it inherited, and no
 * cards. Quotas and memory limits are not applied. Obeys HWLOC_SYNTHETIC and HWLOC_XMLFILE. */
int topology_read(struct hardware *ret, struct error *err);
