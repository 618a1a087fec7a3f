/* walk.h - a cgroup and those that its job has made beneath it, as a container runtime does. */
#pragma once

#include "base/text/strv.h"

/* Appends their folders, each after those that it holds. */
void cgroup_walk(const char *folder, struct strv *out);
