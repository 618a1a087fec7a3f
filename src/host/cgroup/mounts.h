/* mounts.h - where a process's cgroups are in the file system. */
#pragma once

#include <stdbool.h>

#include "base/text/strv.h"

/* The texts of /proc/PID/cgroup and /proc/self/mountinfo. */
struct cgroup_view {
    char *membership, *mounts;
};

/* `root` goes before both paths: "" for the real machine. What cannot be read is empty. */
struct cgroup_view cgroup_view_read(const char *root);
void cgroup_view_free(struct cgroup_view *view);

/* Whether the controller is on a v1 hierarchy; otherwise it can only be on v2. */
bool cgroup_view_is_v1(const struct cgroup_view *view, const char *controller);

/* `point` is where a hierarchy is mounted, and `below` the rest of the way to the cgroup. */
typedef void cgroup_mount_fn(void *context, const char *point, const char *below);

/* Visits each mount that shows the process's cgroup for this controller; "" stands for v2. */
void cgroup_view_each_mount(const struct cgroup_view *view, const char *controller,
                            cgroup_mount_fn *visit, void *context);

/* That cgroup's folder, which the caller frees; NULL if no mount shows it. */
char *cgroup_view_folder(const struct cgroup_view *view, const char *controller);
