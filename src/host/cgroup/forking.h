/* forking.h - making a process that starts out in a cgroup.
 *
 * Moving a process takes a lock of the whole kernel, and after a quiet spell that takes 10 to 20
 * ms. One that is born in a v2 folder (Linux 5.7), and joins the v1 ones by itself (6.0), needs
 * none. */
#pragma once

#include "host/cgroup/cgroup.h"

/* The child, which must execute a program or exit. Unless `placed`, it may be in only some of the
 * folders, or none, and needs cgroup_add(). */
typedef void forked_fn(void *argument, bool placed);

/* Each returns the child's pid, or -1. The caller has one thread. */
pid_t cgroup_fork(const struct cgroup *cgroup, forked_fn *become, void *argument);
/* At a third of the cost: the child has the caller's very memory, and the caller sleeps, until the
 * child has executed or exited. `environ` is then put back. */
pid_t cgroup_vfork(const struct cgroup *cgroup, forked_fn *become, void *argument);
