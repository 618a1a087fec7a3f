#include "host/exec/confine.h"

#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/text/units.h"
#include "host/exec/family.h"

/* The most that Linux can be built for. */
enum { CPUS_MAX = 8192 };
enum { OOM_RANK_MAX = 1000 };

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
    return !needs->mem_limit ? OOM_RANK_MAX : needs->mem_limit > needs->mem ? OOM_RANK_MAX / 2 : 0;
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

/* The kernel kills the process with the highest score: its thousandths of the memory, plus this
 * adjustment. Taking the first off the second leaves only age to decide. */
static void rerank(pid_t pid, int highest, int64_t for_age, int64_t mem_total)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/oom_score_adj", pid);
    AUTO_STRBUF struct strbuf sizes = proc_file(pid, "statm");
    if (!sizes.length)
        return;
    int64_t resident = strtoll(strchrnul(strbuf_text(&sizes), ' '), NULL, 10) * getpagesize();
    int64_t rank = OOM_RANK_MAX - for_age - resident * OOM_RANK_MAX / mem_total;
    AUTO_FREE char *text = xasprintf("%d", (int)MAX(1, MIN(rank, highest)));
    file_write_existing(path, text);
}

void confine_rank_by_age(const struct processes *processes, const struct needs *needs,
                         int64_t age_ms, int64_t mem_total)
{
    /* A job of a week is still taken before one that keeps to three quarters of the memory. */
    enum { FOR_EACH_DOUBLING = 12 };
    int64_t for_age = 0;
    for (int64_t seconds = age_ms / SECOND_MS; seconds; seconds /= 2)
        for_age += FOR_EACH_DOUBLING;
    for (size_t i = 0; mem_total && i < processes->count; i++)
        rerank(processes->items[i].id.pid, confine_oom_rank(needs), for_age, mem_total);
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
