#include "exec/confine.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"

/* The most that Linux can be built for. */
enum { CPUS_MAX = 8192 };

void confine_to_cpus(pid_t pid, const int *ids, size_t count)
{
    cpu_set_t set[CPUS_MAX / CPU_SETSIZE];
    memset(set, count ? 0 : 0xFF, sizeof set);
    for (size_t i = 0; i < count; i++)
        CPU_SET_S((size_t)ids[i], sizeof set, set);
    sched_setaffinity(pid, sizeof set, set);
}

void confine_process(pid_t pid, const struct grant *grant, const struct needs *needs)
{
    confine_to_cpus(pid, grant->cpu_ids, grant->n_cpu_ids);
    if (needs->mem_limit)
        return;
    /* A job with no cap is the first to go when the machine runs out of memory. */
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/oom_score_adj", pid);
    file_write_existing(path, "1000");
}
