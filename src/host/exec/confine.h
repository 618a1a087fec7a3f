/* confine.h - hold a process to its grant: by its cgroup, and by advice where that falls short. */
#pragma once

#include "host/cgroup/cgroup.h"
#include "model/grant.h"
#include "model/needs.h"

/* With no ids: to every CPU that its cgroup allows. 0 is the caller. */
void confine_to_cpus(pid_t pid, const int *ids, size_t count);

/* Its oom_score_adj: when the machine runs out, jobs with no cap go first, then those that may
 * exceed what they reserved. */
int confine_oom_rank(const struct needs *needs);
/* For a job whose rank is above 0, again and again as it runs: lowers that so that of two such jobs
 * the kernel takes the younger, however large the older is. `mem_total` is what may run out. */
void confine_rank_by_age(const struct processes *processes, const struct needs *needs,
                         int64_t age_ms, int64_t mem_total);

/* For a process that has not yet run the job's command. If `placed`, it is in the cgroup already.
 */
int confine_process(struct process_id process, const struct cgroup *cgroup, bool placed,
                    const struct grant *grant, const struct needs *needs, struct error *err);

/* Without a cpuset: every thread goes from one grant's CPUs to another's. One that has pinned
 * itself keeps what it still may of that. */
void confine_move(const struct processes *processes, const struct grant *from,
                  const struct grant *to);
