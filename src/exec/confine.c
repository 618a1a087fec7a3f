#include "exec/confine.h"

#include <sched.h>
#include <string.h>

#include "base/file.h"

/* The most that Linux can be built for. */
enum { CPUS_MAX = 8192 };

struct mask {
    cpu_set_t set[CPUS_MAX / CPU_SETSIZE];
};

static struct mask mask_of(const int *ids, size_t count)
{
    struct mask mask;
    memset(&mask, count ? 0 : 0xFF, sizeof mask);
    for (size_t i = 0; i < count; i++)
        CPU_SET_S((size_t)ids[i], sizeof mask, mask.set);
    return mask;
}

void confine_to_cpus(pid_t pid, const int *ids, size_t count)
{
    struct mask mask = mask_of(ids, count);
    sched_setaffinity(pid, sizeof mask, mask.set);
}

int confine_oom_rank(const struct needs *needs)
{
    return !needs->mem_limit ? 1000 : needs->mem_limit > needs->mem ? 500 : 0;
}

/* None is sheltered as the daemon may be. */
static void rank_for_oom(pid_t pid, const struct needs *needs)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/oom_score_adj", pid);
    AUTO_FREE char *rank = xasprintf("%d", confine_oom_rank(needs));
    AUTO_STRBUF struct strbuf score = { 0 };
    if (*rank != '0' || (file_read(path, 16, &score) == 0 && *strbuf_text(&score) == '-'))
        file_write_existing(path, rank);
}

int confine_process(struct process_id process, const struct cgroup *cgroup, bool placed,
                    const struct grant *grant, const struct needs *needs, struct error *err)
{
    if (!placed && cgroup_add(cgroup, process.pid, err) < 0)
        return error_result(err);
    /* Newer kernels remember a narrow mask, and the job would not grow with its cpuset. */
    confine_to_cpus(process.pid, grant->cpu_ids,
                    cgroup_has(cgroup, CONTROL_CPUSET) ? 0 : grant->n_cpu_ids);
    rank_for_oom(process.pid, needs);
    return 0;
}

static void move_thread(pid_t thread, const struct mask *from, const struct mask *to)
{
    struct mask own, kept;
    if (sched_getaffinity(thread, sizeof own, own.set) < 0)
        return;
    CPU_AND_S(sizeof own, kept.set, own.set, from->set);
    bool pinned = !CPU_EQUAL_S(sizeof own, kept.set, from->set);
    CPU_AND_S(sizeof own, kept.set, own.set, to->set);
    sched_setaffinity(thread, sizeof own,
                      pinned && CPU_COUNT_S(sizeof own, kept.set) ? kept.set : to->set);
}

void confine_move(const struct processes *processes, const struct grant *from,
                  const struct grant *to)
{
    struct mask old = mask_of(from->cpu_ids, from->n_cpu_ids),
                new = mask_of(to->cpu_ids, to->n_cpu_ids);
    for (size_t i = 0; i < processes->count; i++) {
        AUTO_FREE pid_t *threads = NULL;
        size_t count = 0;
        process_list_threads(processes->items[i].id.pid, &threads, &count);
        for (size_t j = 0; j < count; j++)
            move_thread(threads[j], &old, &new);
    }
}
