/* spare.h - using the v1 folders of a cgroup again.
 *
 * Making and removing one for each controller costs as much as a short job, and renaming them a
 * fifth of that. v2 cannot rename, and has only one folder to make. */
#pragma once

#include "host/cgroup/cgroup.h"

/* Names the spare that "job-…" would become: "spare-…", on v1 alone. */
struct cgroup cgroup_spare_of(const struct cgroup *cgroup);

/* It is on v1, and has no process. */
bool cgroup_may_become_spare(const struct cgroup *cgroup);

/* If it is empty and as good as new, it becomes `spare`. Otherwise it is for the caller to remove.
 * `mem` is its cap, or 0. */
bool cgroup_set_aside(const struct cgroup *cgroup, const struct cgroup *spare, int64_t mem);

/* Or gone in some other way. */
bool cgroup_spare_is_taken(const struct cgroup *spare);

/* As cgroup_create(), from what is left of a spare whose settings differ in their CPUs at most. */
int cgroup_create_from(const struct cgroup *cgroup, const struct cgroup *spare,
                       const struct cgroup_settings *settings, struct error *err);

/* All that are directly beneath it. */
void cgroup_remove_spares(const struct cgroup *tree);
