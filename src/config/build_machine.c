/* First the pool of all that jobs may use, then the nodes that are cut from it. */
#include "config/build_machine.h"

#include <assert.h>
#include <string.h>

#include "base/text/units.h"
#include "config/document.h"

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
                            struct user_limits *ret, struct error *err)
{
    const struct per_user *given = &config->limits.per_user;
    *ret = (struct user_limits){ .gpus = given->gpus, .jobs = given->running_jobs };
    memcpy(ret->resources, given->machine_wide, sizeof given->machine_wide);
    ret->resources[RESOURCE_CPU] = given->cpu_milli;
    ret->resources[RESOURCE_MEM] = given->mem;
    const struct counted *counted = given->resources.items;
    for (size_t i = 0; i < given->resources.count; i++) {
        ssize_t at = machine_find_counted(machine, counted[i].name);
        if (at < 0)
            return mistake_at(err, config->path, given->line,
                              "limits.per_user.resources: there is no resource '%s'; declare it "
                              "under `resources`",
                              counted[i].name);
        ret->resources[RESOURCE_FIRST_COUNTED + at] = counted[i].amount;
    }
    return 0;
}

struct sched_settings config_sched_settings(const struct config *config,
                                            const struct machine *machine)
{
    struct sched_settings settings = {
        .timing = config->timing,
        .preemption = { config->min_runtime_ms, config->by_priority == TRUTH_TRUE,
                        config->backoff_ms },
        .picks_needed = config->policy.command.count > 0,
    };
    struct error checked; /* when the machine was built */
    read_user_limits(config, machine, &settings.per_user, &checked);
    return settings;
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
        read_user_limits(config, machine, &(struct user_limits){ 0 }, err) < 0 ||
        quota_tree_build(config, machine, err) < 0)
        return error_result(err);
    machine->cpus = xmemdup(hardware->cpus, hardware->n_cpus * sizeof *hardware->cpus);
    machine->n_cpus = hardware->n_cpus;
    cpu_split(choose_cpus(&config->machine, hardware, &pool), machine);
    *ret = TAKE(machine);
    return 0;
}
