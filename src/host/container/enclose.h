/* enclose.h - a cgroup for each part beneath the job's, within which podman makes its own. */
#pragma once

#include "host/container/keeper.h"

int enclose_parts(const struct keeper *keeper, struct error *err);

/* For podman's --cgroup-parent; NULL if the job has no cgroup. The caller frees it. */
char *enclose_parent_of(const struct keeper *keeper, size_t part);
