/* cgroup_limits.h - the CPU quota and memory limit that this process runs under.
 *
 * Each is the tightest among its own cgroup and every ancestor that a mount shows, on whichever
 * hierarchy, v1 or v2, has the controller. Only reads. What cannot be read sets no limit. */
#pragma once

#include <stdint.h>

#define CGROUP_UNLIMITED INT64_MAX

struct cgroup_limits {
    int64_t cpu_milli;
    int64_t mem; /* bytes */
};

/* `root` goes before every path, those in /proc included: "" for the real machine. */
struct cgroup_limits cgroup_limits_read(const char *root);

/* The same for what is left under each memory limit, with file cache counted as left. */
int64_t cgroup_limits_memory_left(const char *root);
