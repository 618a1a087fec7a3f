/* What a cgroup has used. */
#include <fcntl.h>
#include <sys/eventfd.h>

#include "host/cgroup/cgroup.h"
#include "host/cgroup/files.h"

int64_t cgroup_cpu_ms(const struct cgroup *cgroup)
{
    const char *folder = cgroup->folders[CONTROL_ACCOUNTING];
    if (!folder)
        return -1;
    bool v2 = cgroup_is_v2(cgroup, CONTROL_ACCOUNTING);
    int64_t used = v2 ? cgroup_read_number(folder, "cpu.stat", "usage_usec")
                      : cgroup_read_number(folder, "cpuacct.usage", NULL);
    int64_t in_a_ms = v2 ? 1000 : 1000000;
    return used < 0 ? -1 : (used + in_a_ms / 2) / in_a_ms;
}

/* An entry of memory.stat, by its names on v2 and v1, with shared memory added so many times. */
static int64_t read_memory(const struct cgroup *cgroup, const char *on_v2, const char *on_v1,
                           int times_shared)
{
    if (!cgroup_has(cgroup, CONTROL_MEMORY))
        return -1;
    bool v2 = cgroup_is_v2(cgroup, CONTROL_MEMORY);
    AUTO_FREE char *stat = cgroup_read(cgroup->folders[CONTROL_MEMORY], "memory.stat");
    int64_t amount = cgroup_find_number(stat, v2 ? on_v2 : on_v1);
    int64_t shared = cgroup_find_number(stat, v2 ? "shmem" : "total_shmem");
    return amount < 0 ? -1 : amount + times_shared * MAX(shared, 0);
}

int64_t cgroup_memory(const struct cgroup *cgroup)
{
    return read_memory(cgroup, "anon", "total_rss", +1);
}

int64_t cgroup_memory_cached(const struct cgroup *cgroup)
{
    return read_memory(cgroup, "file", "total_cache", -1);
}

int64_t cgroup_memory_peak(const struct cgroup *cgroup)
{
    if (!cgroup_has(cgroup, CONTROL_MEMORY))
        return -1;
    bool v2 = cgroup_is_v2(cgroup, CONTROL_MEMORY);
    return cgroup_read_number(cgroup->folders[CONTROL_MEMORY],
                              v2 ? "memory.peak" : "memory.max_usage_in_bytes", NULL);
}

static enum oom oom_v1(const char *folder)
{
    /* A kill is counted only where the victim was. */
    AUTO_STRV struct strv folders = { 0 };
    cgroup_walk(folder, &folders);
    bool killed = false;
    for (size_t i = 0; i < folders.count; i++)
        killed |= cgroup_read_number(folders.items[i], "memory.oom_control", "oom_kill") > 0;
    if (!killed)
        return OOM_NONE;
    /* Not every kernel counts the failures under a limit that includes swap. */
    int64_t peak = cgroup_read_number(folder, "memory.max_usage_in_bytes", NULL);
    int64_t limit = cgroup_read_number(folder, "memory.limit_in_bytes", NULL);
    return peak >= limit - limit / 16 ? OOM_AT_CAP : OOM_ELSEWHERE;
}

enum oom cgroup_oom(const struct cgroup *cgroup)
{
    const char *folder = cgroup->folders[CONTROL_MEMORY];
    if (!folder)
        return OOM_NONE;
    if (!cgroup_is_v2(cgroup, CONTROL_MEMORY))
        return oom_v1(folder);
    AUTO_FREE char *events = cgroup_read(folder, "memory.events");
    if (cgroup_find_number(events, "oom_kill") <= 0)
        return OOM_NONE;
    return cgroup_find_number(events, "oom") > 0 ? OOM_AT_CAP : OOM_ELSEWHERE;
}

int cgroup_watch_oom(const struct cgroup *cgroup)
{
    const char *folder = cgroup->folders[CONTROL_MEMORY];
    if (!folder || cgroup_is_v2(cgroup, CONTROL_MEMORY))
        return -1;
    AUTO_FREE char *path = xasprintf("%s/memory.oom_control", folder);
    AUTO_CLOSE int control = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int alarm = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    struct error ignored;
    if (cgroup_write(folder, "cgroup.event_control", &ignored, "%d %d", alarm, control) < 0)
        return -1;
    return take_fd(&alarm);
}
