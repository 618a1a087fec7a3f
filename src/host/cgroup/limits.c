/* Making a cgroup, and setting what it may use. */
#include <inttypes.h>
#include <sys/stat.h>

#include "host/cgroup/cgroup.h"
#include "host/cgroup/devices.h"
#include "host/cgroup/files.h"

enum { PERIOD_US = 100000, QUOTA_MIN_US = 1000, V1_SHARES_OF_100 = 1024 };

/* For a file that the kernel may be built without, as it may be without swap accounting. */
static int unless_missing(int result)
{
    return result == -ENOENT ? 0 : result;
}

static int limit_memory_v2(const char *folder, int64_t bytes, struct error *err)
{
    if (bytes && (cgroup_write(folder, "memory.max", err, "%" PRId64, bytes) < 0 ||
                  unless_missing(cgroup_write(folder, "memory.swap.max", err, "0")) < 0))
        return error_result(err);
    return 0;
}

static int limit_memory_v1(const char *folder, int64_t bytes, struct error *err)
{
    if (!bytes)
        return 0;
    if (cgroup_write(folder, "memory.limit_in_bytes", err, "%" PRId64, bytes) < 0)
        return error_result(err);
    int result = cgroup_write(folder, "memory.memsw.limit_in_bytes", err, "%" PRId64, bytes);
    return result == -ENOENT ? cgroup_write(folder, "memory.swappiness", err, "0") : result;
}

static int limit_memory(const struct cgroup *cgroup, int64_t bytes, struct error *err)
{
    if (!cgroup_has(cgroup, CONTROL_MEMORY))
        return 0;
    return (cgroup_is_v2(cgroup, CONTROL_MEMORY) ? limit_memory_v2 : limit_memory_v1)(
        cgroup->folders[CONTROL_MEMORY], bytes, err);
}

/* Or only the largest process would die, and its shell might go on to succeed. */
static int kill_as_one(const struct cgroup *cgroup, struct error *err)
{
    if (!cgroup_has(cgroup, CONTROL_MEMORY) || !cgroup_is_v2(cgroup, CONTROL_MEMORY))
        return 0;
    return unless_missing(
        cgroup_write(cgroup->folders[CONTROL_MEMORY], "memory.oom.group", err, "1"));
}

static int cgroup_set_weight(const struct cgroup *cgroup, int64_t weight, struct error *err)
{
    const char *folder = cgroup->folders[CONTROL_CPU];
    if (!folder || !weight)
        return 0;
    if (cgroup_is_v2(cgroup, CONTROL_CPU))
        return cgroup_write(folder, "cpu.weight", err, "%" PRId64, weight);
    return cgroup_write(folder, "cpu.shares", err, "%" PRId64, weight * V1_SHARES_OF_100 / 100);
}

static int limit_cpu(const struct cgroup *cgroup, int64_t milli, struct error *err)
{
    const char *folder = cgroup->folders[CONTROL_CPU];
    int64_t quota = MAX(milli * PERIOD_US / 1000, QUOTA_MIN_US);
    if (!folder || !milli)
        return 0;
    if (cgroup_is_v2(cgroup, CONTROL_CPU))
        return unless_missing(
            cgroup_write(folder, "cpu.max", err, "%" PRId64 " %d", quota, PERIOD_US));
    /* v1 refuses a quota above an ancestor's, which then does the job. */
    int result = cgroup_write(folder, "cpu.cfs_quota_us", err, "%" PRId64, quota);
    return result == -EINVAL ? 0 : unless_missing(result);
}

static int copy_from_parent(const char *folder, const char *name, struct error *err)
{
    AUTO_FREE char *parent = xasprintf("%s/..", folder);
    AUTO_FREE char *value = cgroup_read(parent, name);
    return cgroup_write(folder, name, err, "%s", value);
}

/* On v1 a cpuset must lie within its parent's at every moment: so all grow from the top, and then
 * shrink from the bottom. */
static int move_cpusets_v1(const char *top, const char *list, struct error *err)
{
    AUTO_STRV struct strv folders = { 0 };
    cgroup_walk(top, &folders);
    for (size_t i = folders.count; folders.count > 1 && i-- > 0;) {
        AUTO_FREE char *old = cgroup_read(folders.items[i], "cpuset.cpus");
        cgroup_write(folders.items[i], "cpuset.cpus", err, "%s,%s", list, old);
    }
    int result = 0;
    for (size_t i = 0; i < folders.count; i++)
        result = cgroup_write(folders.items[i], "cpuset.cpus", err, "%s", list);
    return result;
}

int cgroup_set_cpus(const struct cgroup *cgroup, const int *ids, size_t count, struct error *err)
{
    const char *folder = cgroup->folders[CONTROL_CPUSET];
    bool v2 = cgroup_is_v2(cgroup, CONTROL_CPUSET);
    if (!folder)
        return 0;
    AUTO_STRBUF struct strbuf list = { 0 };
    for (size_t first = 0, last = 0; first < count; first = ++last) {
        while (last + 1 < count && ids[last + 1] == ids[last] + 1)
            last++;
        strbuf_printf(&list, "%s%d-%d", first ? "," : "", ids[first], ids[last]);
    }
    if (v2)
        return cgroup_write(folder, "cpuset.cpus", err, "%s\n", strbuf_text(&list));
    return count ? move_cpusets_v1(folder, list.data, err)
                 : copy_from_parent(folder, "cpuset.cpus", err);
}

int cgroup_hand_down(const struct cgroup *cgroup, struct error *err)
{
    for (enum control control = 0; control_needs_controller(control); control++)
        if (cgroup_is_v2(cgroup, control) &&
            cgroup_enable(cgroup->unified, control_name(control), err) < 0)
            return error_result(err);
    return 0;
}

/* A v1 cpuset starts with no memory nodes, and takes no process until it has some. */
static int open_cpuset(const struct cgroup *cgroup, struct error *err)
{
    if (!cgroup_has(cgroup, CONTROL_CPUSET) || cgroup_is_v2(cgroup, CONTROL_CPUSET))
        return 0;
    return copy_from_parent(cgroup->folders[CONTROL_CPUSET], "cpuset.mems", err);
}

static int limit_processes(const struct cgroup *cgroup, int64_t count, struct error *err)
{
    if (!cgroup_has(cgroup, CONTROL_PIDS) || !count)
        return 0;
    return cgroup_write(cgroup->folders[CONTROL_PIDS], "pids.max", err, "%" PRId64, count);
}

static int make_folders_of(const struct cgroup *cgroup, struct error *err)
{
    const char *folders[CONTROL_COUNT];
    /* Runtimes such as Java's size themselves by reading their own cgroup. */
    mode_t mask = umask(022);
    int result = 0;
    for (size_t i = 0, count = cgroup_list_folders(cgroup, folders); !result && i < count; i++)
        if (mkdir(folders[i], 0755) < 0 && errno != EEXIST)
            result = error_set(err, errno, "cannot create the cgroup %s: %m", folders[i]);
    umask(mask);
    return result;
}

int cgroup_create(const struct cgroup *cgroup, const struct cgroup_settings *settings,
                  struct error *err)
{
    if (make_folders_of(cgroup, err) < 0 || limit_memory(cgroup, settings->mem, err) < 0 ||
        (!settings->outlives_oom && kill_as_one(cgroup, err) < 0) ||
        cgroup_set_weight(cgroup, settings->cpu_weight, err) < 0 ||
        limit_cpu(cgroup, settings->cpu_limit_milli, err) < 0 || open_cpuset(cgroup, err) < 0 ||
        cgroup_set_cpus(cgroup, settings->cpu_ids, settings->n_cpu_ids, err) < 0 ||
        limit_processes(cgroup, settings->processes, err) < 0 ||
        devices_forbid(cgroup, &settings->forbidden, err) < 0) {
        cgroup_remove_if_bare(cgroup);
        return error_result(err);
    }
    return 0;
}
