#include "shim/usage.h"

#include "base/clock.h"

enum { WELL_SAMPLED_MS = 5000 };

bool usage_needs_members(const struct shim *shim)
{
    return !cgroup_has(&shim->record.cgroup, CONTROL_MEMORY);
}

static void explain_excess(const struct launch *launch, int64_t peak, struct reason *ret)
{
    int64_t cap = launch_mem_cap(launch);
    reason_set(ret, REASON_OUT_OF_MEMORY, "ran out of memory, with a peak of %s and a cap of %s%s",
               format_size(peak).text, format_size(cap).text,
               cap == launch->mem_ceiling ? ", the most that a user may have (limits.per_user.mem)"
                                          : "; ask for more with -m");
}

static bool part_was_killed(const struct shim *shim, struct reason *ret)
{
    const struct spec *spec = shim->launch->spec;
    for (size_t i = 0; i < spec->parts.count; i++) {
        int64_t cap = parts_mem(&spec->parts, &spec->needs, i);
        AUTO_CGROUP struct cgroup part = record_part_cgroup(&shim->record, i);
        if (!cap || cgroup_oom(&part) != OOM_AT_CAP)
            continue;
        int64_t peak = cgroup_memory_peak(&part);
        reason_set(
            ret, REASON_OUT_OF_MEMORY,
            "ran out of memory in %s%s, with a peak of %s and a cap of %s; ask for more with %s",
            i ? "its service " : "its main container", spec->parts.items[i].alias ?: "",
            format_size(peak < 0 ? cap : peak).text, format_size(cap).text, i ? "mem=" : "-m");
        return true;
    }
    return false;
}

static bool kernel_has_killed(const struct shim *shim, struct reason *ret)
{
    const struct cgroup *cgroup = &shim->record.cgroup;
    int64_t cap = launch_mem_cap(shim->launch);
    enum oom oom = cgroup_oom(cgroup);
    if (oom == OOM_NONE || part_was_killed(shim, ret))
        return oom != OOM_NONE;
    int64_t peak = cgroup_memory_peak(cgroup); /* which kernels before 5.19 do not keep */
    if (oom == OOM_AT_CAP && cap)
        explain_excess(shim->launch, peak < 0 ? cap : peak, ret);
    else
        reason_set(ret, REASON_OUT_OF_MEMORY,
                   "was killed because the machine ran out of memory%s%s%s",
                   peak < 0 ? "" : "; its peak was ", peak < 0 ? "" : format_size(peak).text,
                   cap ? "" : "; jobs with no -m go first");
    return true;
}

static bool sample_processes(struct usage *usage, struct shim *shim, struct reason *ret)
{
    int64_t cap = launch_mem_cap(shim->launch);
    int64_t used = family_memory(&shim->family, usage->sampled_peak);
    if (cap && used > cap) {
        /* Processes that come and go during a sample can inflate it, so a kill takes two. */
        family_refresh(&shim->family);
        int64_t again = family_memory(&shim->family, cap);
        used = MIN(used, again);
    }
    usage->sampled_peak = MAX(usage->sampled_peak, used);
    if (cap && used > cap)
        explain_excess(shim->launch, used, ret);
    return !cap || used <= cap;
}

bool usage_sample(struct usage *usage, struct shim *shim, struct reason *ret)
{
    if (usage_needs_members(shim))
        return sample_processes(usage, shim, ret);
    int64_t used = cgroup_memory(&shim->record.cgroup);
    usage->sampled_peak = MAX(usage->sampled_peak, used);
    return !kernel_has_killed(shim, ret);
}

void usage_check_kills(struct shim *shim)
{
    if (!shim->record.outcome.reason.code)
        kernel_has_killed(shim, &shim->record.outcome.reason);
}

void usage_conclude(const struct usage *usage, struct shim *shim)
{
    const struct cgroup *cgroup = &shim->record.cgroup;
    struct outcome *outcome = &shim->record.outcome;
    usage_check_kills(shim);

    /* The peak that wait() gives is for one process and counts mapped files, so it only stands in
     * for samples where a job was too short to have many. */
    bool well_sampled = clock_steady_ms() - usage->began_at > WELL_SAMPLED_MS;
    if (usage->sampled_peak && (well_sampled || usage->sampled_peak > outcome->mem_peak))
        outcome->mem_peak = usage->sampled_peak;
    int64_t peak = cgroup_memory_peak(cgroup), cpu_ms = cgroup_cpu_ms(cgroup);
    if (peak > 0 && (peak < outcome->mem_peak || outcome->reason.code == REASON_OUT_OF_MEMORY))
        outcome->mem_peak = peak;
    if (cpu_ms >= 0)
        outcome->cpu_ms = cpu_ms;
}
