/* confine.h - hold a process to its grant, at the advisory level: it could undo all of this. */
#pragma once

#include <sys/types.h>

#include "model/grant.h"
#include "model/needs.h"

/* With no ids: to every CPU that its cgroup allows. 0 is the caller. */
void confine_to_cpus(pid_t pid, const int *ids, size_t count);

/* For the job's first process, before it runs the command. */
void confine_process(pid_t pid, const struct grant *grant, const struct needs *needs);
