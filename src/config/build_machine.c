/* Builds the machine: the pool of all that jobs may use, then the nodes that are cut from it. */
#include "config/build_machine.h"

#include <assert.h>
#include <string.h>

#include "base/compare.h"
#include "base/text/units.h"
#include "config/document.h"

/* Which real CPUs the jobs of each node run on. */

/* Real CPUs in topology order, where the threads of a core are adjacent. */
struct cpu_run {
    const struct cpu *cpus;
    size_t count;
};

static void give_cpus(struct node *node, const struct cpu *cpus, size_t count)
{
    for (size_t i = 0; i < count; i++)
        APPEND(node->cpu_ids, node->n_cpu_ids) = cpus[i].id;
}

/* Lays the nodes end to end over the run, and gives each every CPU that it touches. */
static void split_overlapping(struct cpu_run run, struct machine *machine)
{
    int64_t total = machine_total(machine, RESOURCE_CPU), start = 0;
    for (size_t i = 0; i < machine->n_nodes; i++) {
        int64_t end = start + machine->nodes[i].cpu_milli * (int64_t)run.count;
        int64_t first = start / total;
        give_cpus(&machine->nodes[i], run.cpus + first, (size_t)(howmany(end, total) - first));
        start = end;
    }
}

/* How many CPUs each node gets: one, then each further CPU to the node that is furthest below its
 * exact share. The caller frees the result. */
static size_t *apportion(size_t n_cpus, const struct machine *machine)
{
    int64_t total = machine_total(machine, RESOURCE_CPU);
    size_t *counts = xcalloc(machine->n_nodes, sizeof *counts);
    for (size_t i = 0; i < machine->n_nodes; i++)
        counts[i] = 1;
    for (size_t given = machine->n_nodes; given < n_cpus; given++) {
        size_t neediest = 0;
        int64_t most = INT64_MIN;
        for (size_t i = 0; i < machine->n_nodes; i++) {
            int64_t lack =
                machine->nodes[i].cpu_milli * (int64_t)n_cpus - (int64_t)counts[i] * total;
            if (lack > most) {
                most = lack;
                neediest = i;
            }
        }
        counts[neediest]++;
    }
    return counts;
}

/* How many threads of one core follow from `first` on. */
static size_t core_width(struct cpu_run run, size_t first)
{
    size_t end = first + 1;
    while (end < run.count && run.cpus[end].core == run.cpus[first].core)
        end++;
    return end - first;
}

static size_t widest_core(struct cpu_run run)
{
    size_t widest = 1;
    for (size_t i = 0; i < run.count; i++)
        widest = MAX(widest, core_width(run, i));
    return widest;
}

/* Gives all of these CPUs to the first node with room for them; false if none has. */
static bool give_to_first(struct machine *machine, const size_t *counts, const struct cpu *cpus,
                          size_t count)
{
    for (size_t i = 0; i < machine->n_nodes; i++) {
        if (machine->nodes[i].n_cpu_ids + count <= counts[i]) {
            give_cpus(&machine->nodes[i], cpus, count);
            return true;
        }
    }
    return false;
}

/* The threads of a core slow each other down, so a core is split only when no node has room for all
 * of it. Wide cores go first, which keeps the narrow ones to make up odd counts. */
static void split_disjoint(struct cpu_run run, struct machine *machine)
{
    AUTO_FREE size_t *counts = apportion(run.count, machine);
    AUTO_FREE bool *given = xcalloc(run.count, sizeof *given);
    for (size_t width = widest_core(run); width > 1; width--)
        for (size_t i = 0; i < run.count; i += core_width(run, i))
            if (core_width(run, i) == width && give_to_first(machine, counts, run.cpus + i, width))
                memset(given + i, true, width * sizeof *given);
    for (size_t i = 0; i < run.count; i++)
        if (!given[i])
            give_to_first(machine, counts, run.cpus + i, 1);
}

/* Fills in each node's cpu_ids, in proportion to its cpu_milli, which is above 0. None is left
 * empty, and two nodes share a CPU only if there are more nodes than CPUs. */
static void cpu_split(struct cpu_run run, struct machine *machine)
{
    if (run.count < machine->n_nodes)
        split_overlapping(run, machine);
    else
        split_disjoint(run, machine);
    for (size_t i = 0; i < machine->n_nodes; i++) {
        struct node *node = &machine->nodes[i];
        assert(node->n_cpu_ids > 0);
        qsort(node->cpu_ids, node->n_cpu_ids, sizeof *node->cpu_ids, compare_ints);
    }
}

/* The pool and its nodes. */

static int subtract_reserve(const struct config *config, struct slice *pool, struct error *err)
{
    const struct reserve *reserve = &config->machine.reserve;
    if (reserve->cpu_milli >= pool->cpu_milli)
        return mistake_at(err, config->path, reserve->line,
                          "machine.reserve.cpus: %s of the machine's %s leaves nothing for jobs; "
                          "reserve less",
                          format_milli(reserve->cpu_milli).text,
                          format_milli(pool->cpu_milli).text);
    if (reserve->mem >= pool->mem)
        return mistake_at(err, config->path, reserve->line,
                          "machine.reserve.mem: %s of the machine's %s leaves nothing for jobs; "
                          "reserve less",
                          format_size(reserve->mem).text, format_size(pool->mem).text);
    pool->cpu_milli -= reserve->cpu_milli;
    pool->mem -= reserve->mem;
    return 0;
}

static struct cpu_run choose_cpus(const struct declared_machine *declared,
                                  const struct hardware *hardware, const struct slice *pool)
{
    assert(hardware->n_cpus > 0);
    /* A machine declared larger than the real one may reserve more CPUs than there are. */
    size_t reserved = MIN((size_t)(declared->reserve.cpu_milli / 1000), hardware->n_cpus - 1);
    struct cpu_run run = { hardware->cpus + reserved, hardware->n_cpus - reserved };
    if (declared->cpu_milli && declared->cpu_milli < 1000 * (int64_t)hardware->n_cpus)
        run.count = MIN(run.count, (size_t)howmany(pool->cpu_milli, 1000));
    return run;
}

static int add_nodes(const struct config *config, const struct slice *pool, struct machine *machine,
                     struct error *err)
{
    AUTO_FREE struct slice *slices = xcalloc(config->partitions.count + 1, sizeof *slices);
    size_t n_slices;
    if (partitions_cut(config, pool, machine, slices, &n_slices, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < n_slices; i++)
        APPEND(machine->nodes, machine->n_nodes) = (struct node){
            .name = xstrdup(slices[i].name),
            .cpu_milli = slices[i].cpu_milli,
            .mem = slices[i].mem,
            .first_card = slices[i].first_card,
            .n_cards = slices[i].n_cards,
        };
    const struct partition_entry *entries = config->partitions.items;
    for (size_t i = 0; i < config->partitions.count; i++) {
        machine->nodes[i].max_time_ms = entries[i].max_time_ms;
        for (size_t at = 0; at < entries[i].members.count; at++)
            strv_add(&machine->nodes[i].members, entries[i].members.items[at]);
    }
    return 0;
}

static void add_counted(struct machine *machine, const struct config_list *resources)
{
    const struct counted *counted = resources->items;
    for (size_t i = 0; i < resources->count; i++)
        APPEND(machine->counted, machine->n_counted) =
            (struct counted){ xstrdup(counted[i].name), counted[i].amount };
}

static int read_user_limits(const struct config *config, const struct machine *machine,
                            const struct per_user *given, struct user_limits *ret,
                            struct error *err)
{
    *ret = (struct user_limits){ .gpus = given->gpus,
                                 .jobs = given->running_jobs,
                                 .queued_jobs = given->queued_jobs,
                                 .connections = given->connections,
                                 .log_space = given->log_space,
                                 .max_time_ms = given->max_time_ms };
    memcpy(ret->resources, given->machine_wide, sizeof given->machine_wide);
    ret->resources[RESOURCE_CPU] = given->cpu_milli;
    ret->resources[RESOURCE_MEM] = given->mem;
    const struct counted *counted = given->resources.items;
    for (size_t i = 0; i < given->resources.count; i++) {
        ssize_t at = machine_find_counted(machine, counted[i].name);
        if (at < 0)
            return mistake_at(err, config->path, given->line,
                              "limits.%s%s.resources: there is no resource '%s'; declare it "
                              "under `resources`",
                              given->name ? "users." : "", given->name ?: "per_user",
                              counted[i].name);
        ret->resources[RESOURCE_FIRST_COUNTED + at] = counted[i].amount;
    }
    return 0;
}

static int add_named_limits(const struct config *config, struct machine *machine, struct error *err)
{
    const struct per_user *entries = config->limits.users.items;
    struct user_limits limits;
    for (size_t i = 0; i < config->limits.users.count; i++) {
        if (read_user_limits(config, machine, &entries[i], &limits, err) < 0)
            return error_result(err);
        APPEND(machine->named_limits, machine->n_named_limits) =
            (struct named_limits){ xstrdup(entries[i].name), limits };
    }
    return read_user_limits(config, machine, &config->limits.per_user, &limits, err);
}

struct user_limits config_usual_limits(const struct config *config, const struct machine *machine)
{
    struct user_limits limits;
    struct error checked; /* when the machine was built */
    read_user_limits(config, machine, &config->limits.per_user, &limits, &checked);
    limits.max_time_ms = config->limits.max_time_ms;
    return limits;
}

struct sched_settings config_sched_settings(const struct config *config,
                                            const struct machine *machine)
{
    return (struct sched_settings){
        .per_user = config_usual_limits(config, machine),
        .timing = config->timing,
        .preemption = { config->min_runtime_ms, config->by_priority == TRUTH_TRUE,
                        config->backoff_ms },
        .grace_ms =
            MAX(config->grace_ms, config->kill_after_ms) + hook_settings_span(&config->hooks),
        .starts_with_hook = config->hooks.commands[HOOK_BEFORE_JOB].count,
        .picks_needed = config->policy.command.count > 0,
    };
}

int config_build_machine(const struct config *config, const struct hardware *hardware,
                         struct machine **ret, struct error *err)
{
    AUTO(machine_freep) struct machine *machine = xcalloc(1, sizeof *machine);
    if (cards_build(config, hardware, machine, err) < 0)
        return error_result(err);
    add_counted(machine, &config->resources);
    memcpy(machine->totals, config->machine.totals, sizeof machine->totals);

    struct slice pool = {
        .cpu_milli = config->machine.cpu_milli ?: hardware->cpu_milli,
        .mem = config->machine.mem ?: hardware->mem,
        .n_cards = machine->n_cards,
    };
    if (subtract_reserve(config, &pool, err) < 0 || add_nodes(config, &pool, machine, err) < 0 ||
        add_named_limits(config, machine, err) < 0 || quota_tree_build(config, machine, err) < 0)
        return error_result(err);
    machine->cpus = xmemdup(hardware->cpus, hardware->n_cpus * sizeof *hardware->cpus);
    machine->n_cpus = hardware->n_cpus;
    cpu_split(choose_cpus(&config->machine, hardware, &pool), machine);
    *ret = TAKE(machine);
    return 0;
}
