#include "host/shim/usage.h"

#include "base/clock.h"
#include <inttypes.h>

/* The samples are saved each time that the job has become a quarter older, within these bounds. */
enum { SAVE_SOON_MS = 1000, SAVE_RARELY_MS = 9000 };

/* A daemon that has stopped cannot say that the memory has been given back. */
enum { CHARGE_LASTS_MS = 3000 };

bool usage_charge(struct usage *usage, int64_t bytes)
{
    bool more = bytes > usage->charged;
    usage->charged = bytes;
    usage->charged_at = clock_steady_ms();
    return more;
}

bool usage_needs_members(const struct shim *shim)
{
    return !cgroup_has(&shim->record.cgroup, CONTROL_MEMORY);
}

static void explain_excess(const struct launch *launch, int64_t peak, int64_t on_card,
                           struct reason *ret)
{
    int64_t cap = launch_mem_cap(launch);
    AUTO_FREE char *remedy =
        launch->spec->attached || launch->spec->gitlab
            ? xstrdup("; ask for more with -m")
            : xasprintf("; ask for more with -m, as in `tessel retry %" PRId64 " -m %s`",
                        launch->id, format_size(2 * cap).text);
    AUTO_FREE char *part =
        on_card ? xasprintf(" (%s of it through its GPU)", format_size(on_card).text) : NULL;
    reason_set(ret, REASON_OUT_OF_MEMORY,
               "ran out of memory, with a peak of %s%s and a cap of %s%s", format_size(peak).text,
               part ?: "", format_size(cap).text,
               cap == launch->mem_ceiling
                   ? ", the most that its owner may have (limits.per_user.mem or limits.users)"
                   : remedy);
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
        explain_excess(shim->launch, peak < 0 ? cap : peak, 0, ret);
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
    int64_t used =
        family_memory(&shim->family, MAX(usage->mem - usage->charged, 0)) + usage->charged;
    if (cap && used > cap) {
        /* Processes that come and go during a sample can inflate it, so a kill takes two. */
        family_refresh(&shim->family);
        int64_t again = family_memory(&shim->family, MAX(cap - usage->charged, 0)) + usage->charged;
        used = MIN(used, again);
    }
    usage->mem = used;
    if (cap && used > cap)
        explain_excess(shim->launch, used, usage->charged, ret);
    return !cap || used <= cap;
}

static bool sample_cgroup(struct usage *usage, const struct shim *shim, struct reason *ret)
{
    int64_t cap = launch_mem_cap(shim->launch);
    usage->mem = MAX(cgroup_memory(&shim->record.cgroup), 0) + usage->charged;
    if (!usage->charged || !cap || usage->mem <= cap)
        return !kernel_has_killed(shim, ret);
    explain_excess(shim->launch, usage->mem, usage->charged, ret);
    return false;
}

/* `cpu_ms` counts from the start, and the memory has moved from `mem_before` to what it is now. */
static void add_to_series(struct usage *usage, int64_t cpu_ms, int64_t mem_before)
{
    int64_t age = clock_steady_ms() - usage->began_at, span = age - usage->cpu_series.until_ms;
    if (span <= 0)
        return;
    cpu_ms = MAX(cpu_ms, usage->cpu_ms);
    usage->cpu_milli = (cpu_ms - usage->cpu_ms) * 1000 / span;
    series_add(&usage->cpu_series, age, usage->cpu_milli);
    series_add(&usage->mem_series, age, usage->sampled_peak ? (mem_before + usage->mem) / 2 : -1);
    usage->cpu_ms = cpu_ms;
}

static void save(struct usage *usage, struct shim *shim)
{
    usage->saved_at = usage->cpu_series.until_ms;
    if (!shim->launch->samples)
        return;
    json_t *figures = json_pack(
        "{sI sI sI so s{so so}}", "age_ms", (json_int_t)usage->saved_at, "cpu_ms",
        (json_int_t)usage->cpu_ms, "mem_peak", (json_int_t)usage->sampled_peak, "mem_mean",
        json_from_figure(series_mean(&usage->mem_series)), "series", "cpus",
        series_to_json(&usage->cpu_series, 1000), "mem", series_to_json(&usage->mem_series, 1));
    json_object_set_new(figures, "cpus_now", json_from_scaled(usage->cpu_milli, 1000));
    json_object_set_new(figures, "mem_now",
                        json_from_figure(usage->sampled_peak ? usage->mem : -1));
    json_object_set_new(figures, "script_changed", json_boolean(shim->code.script_changed));
    writer_save(&shim->writer, figures);
}

static int64_t cpu_ms_so_far(struct shim *shim)
{
    int64_t cpu_ms = cgroup_cpu_ms(&shim->record.cgroup);
    if (cpu_ms >= 0)
        return cpu_ms;
    if (!usage_needs_members(shim))
        family_refresh(&shim->family);
    return family_cpu_ms(&shim->family) + MAX(shim->record.outcome.cpu_ms, 0);
}

bool usage_sample(struct usage *usage, struct shim *shim, struct reason *ret)
{
    int64_t mem_before = usage->mem;
    if (usage->charged && clock_steady_ms() - usage->charged_at > CHARGE_LASTS_MS)
        usage->charged = 0;
    bool may_go_on = usage_needs_members(shim) ? sample_processes(usage, shim, ret)
                                               : sample_cgroup(usage, shim, ret);
    usage->sampled_peak = MAX(usage->sampled_peak, usage->mem);
    add_to_series(usage, cpu_ms_so_far(shim), mem_before);
    int64_t age = usage->cpu_series.until_ms;
    if (age - usage->saved_at >= MIN(MAX(age / 4, SAVE_SOON_MS), SAVE_RARELY_MS))
        save(usage, shim);
    return may_go_on;
}

bool usage_is_near_cap(const struct usage *usage, const struct shim *shim)
{
    int64_t cap = launch_mem_cap(shim->launch);
    return cap && (usage_needs_members(shim) || usage->charged) && usage->sampled_peak > cap / 2;
}

void usage_check_kills(struct shim *shim)
{
    if (!shim->record.outcome.reason.code)
        kernel_has_killed(shim, &shim->record.outcome.reason);
}

/* A peak may fall between samples. The one that wait() gives is of a single process and counts
 * mapped files; the cgroup's counts file cache. Each is corrected as far as is known. */
static int64_t estimate_peak(const struct usage *usage, const struct shim *shim)
{
    const struct cgroup *cgroup = &shim->record.cgroup;
    int64_t of_process = shim->record.outcome.mem_peak, of_cgroup = cgroup_memory_peak(cgroup);
    if (of_cgroup > 0 && shim->record.outcome.reason.code == REASON_OUT_OF_MEMORY)
        return usage->charged ? MAX(of_cgroup, usage->sampled_peak) : of_cgroup;
    int64_t unseen = of_process - shim->family.mapped_peak;
    if (of_cgroup > 0)
        unseen = MIN(of_process < 0 ? of_cgroup : of_process,
                     of_cgroup - MAX(cgroup_memory_cached(cgroup), 0));
    else if (!usage_needs_members(shim) && usage->saved_at) /* nothing tells how much was mapped */
        unseen = 0;
    return MAX(usage->sampled_peak, unseen) > 0 ? MAX(usage->sampled_peak, unseen) : of_process;
}

void usage_conclude(struct usage *usage, struct shim *shim)
{
    struct outcome *outcome = &shim->record.outcome;
    usage_check_kills(shim);
    int64_t cpu_ms = cgroup_cpu_ms(&shim->record.cgroup);
    outcome->cpu_ms = cpu_ms >= 0     ? cpu_ms
                      : usage->cpu_ms ? MAX(outcome->cpu_ms, usage->cpu_ms)
                                      : outcome->cpu_ms;
    outcome->mem_peak = estimate_peak(usage, shim);
    add_to_series(usage, outcome->cpu_ms, usage->mem);
    outcome->mem_mean = series_mean(&usage->mem_series);
    if (usage->saved_at)
        save(usage, shim);
}
