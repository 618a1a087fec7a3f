/* trials.h - each mechanism, tried on real processes in cgroups of their own beneath `tree`. */
#pragma once

#include "host/cgroup/cgroup.h"

/* Says in `seen` what happened, whether it holds or not, and leaves nothing behind. */
typedef bool trial_fn(const struct cgroup *tree, struct strbuf *seen);

trial_fn try_memory, try_weight, try_cpu_cap, try_cpuset, try_devices, try_processes, try_freeze,
    try_kill, try_accounting;

/* As a user who has logged in, on the nodes that logins are denied. */
bool try_logins(struct strbuf *seen);
