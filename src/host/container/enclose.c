#include "host/container/enclose.h"

#include <string.h>

#include "host/cgroup/files.h"
#include "host/cgroup/mounts.h"

#define V2_MOUNT "/sys/fs/cgroup/"
enum { NAMES_FROM_THE_TREE = 3 };

static bool on_v1(void)
{
    AUTO(cgroup_view_free) struct cgroup_view view = cgroup_view_read("");
    return cgroup_view_is_v1(&view, "memory") || cgroup_view_is_v1(&view, "cpu");
}

/* On v1 the job's path differs between hierarchies, and podman takes only one. A relative one
 * counts from podman's own cgroups, which enclose_parts() has made those that hold the tree. */
char *enclose_parent_of(const struct keeper *keeper, size_t part)
{
    AUTO_CGROUP struct cgroup cgroup = record_part_cgroup(keeper->record, part);
    if (on_v1() || !cgroup.unified)
        return xstrdup(cgroup_tail(&cgroup, NAMES_FROM_THE_TREE));
    bool usual = strncmp(cgroup.unified, V2_MOUNT, strlen(V2_MOUNT)) == 0;
    return xstrdup(cgroup.unified + (usual ? strlen(V2_MOUNT) - 1 : 0));
}

static int64_t core_of(int cpu)
{
    AUTO_FREE char *folder = xasprintf("/sys/devices/system/cpu/cpu%d/topology", cpu);
    return cgroup_read_number(folder, "thread_siblings_list", NULL);
}

static int compare_by_core(const void *left, const void *right)
{
    int a = *(const int *)left, b = *(const int *)right;
    return (int)(core_of(a) - core_of(b)) ?: a - b;
}

/* Services with exclusive cores take the job's in turn, a core's threads together. */
static int create_parts(const struct keeper *keeper, const int *cpus, size_t n_cpus,
                        struct error *err)
{
    const struct spec *spec = keeper->launch->spec;
    const struct parts *parts = &spec->parts;
    size_t n_taken = 0, next = 0;
    for (size_t i = 1; i < parts->count; i++)
        n_taken += parts->items[i].exclusive_cores ? (size_t)(parts->items[i].cpu_milli / 1000) : 0;
    for (size_t i = 0; i < parts->count; i++) {
        int64_t cpu_milli = parts_cpu_milli(parts, &spec->needs, i);
        struct cgroup_settings settings = {
            .mem = parts_mem(parts, &spec->needs, i),
            .cpu_weight = MIN(howmany(cpu_milli, MILLI_FOR_A_WEIGHT), CGROUP_WEIGHT_MAX)
        };
        if (n_taken && n_taken < n_cpus) {
            bool alone = parts->items[i].exclusive_cores;
            settings.cpu_ids = cpus + (alone ? next : n_taken);
            settings.n_cpu_ids = alone ? (size_t)(cpu_milli / 1000) : n_cpus - n_taken;
            next += alone ? settings.n_cpu_ids : 0;
        }
        AUTO_CGROUP struct cgroup cgroup = record_part_cgroup(keeper->record, i);
        if (cgroup_create(&cgroup, &settings, err) < 0)
            return error_result(err);
    }
    return 0;
}

int enclose_parts(const struct keeper *keeper, struct error *err)
{
    const struct grant *grant = keeper->launch->grant;
    size_t n_cpus = grant->exclusive ? grant->n_cpu_ids : 0;
    AUTO_FREE int *cpus = xmemdup(grant->cpu_ids, n_cpus * sizeof *cpus);
    qsort(cpus, n_cpus, sizeof *cpus, compare_by_core);
    AUTO_CGROUP struct cgroup tree = cgroup_parent(&keeper->record->cgroup);
    AUTO_CGROUP struct cgroup base = cgroup_parent(&tree);
    if (on_v1() && cgroup_add(&base, getpid(), err) < 0)
        return error_result(err);
    return create_parts(keeper, cpus, n_cpus, err);
}
