/* First the pool of all that jobs may use, then the nodes that are cut from it. */
#include "config/config.h"

#include <assert.h>

#include "base/units.h"
#include "config/cards.h"
#include "config/mistake.h"

/* A share of the machine, with its CPUs still in topology order, where a run is whole cores. */
struct slice {
    int64_t cpu_milli, mem;
    const struct cpu *cpus;
    size_t n_cpus;
    size_t first_card, n_cards;
};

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

static void choose_cpus(const struct declared_machine *declared, const struct hardware *hardware,
                        struct slice *pool)
{
    assert(hardware->n_cpus > 0);
    /* A machine declared larger than the real one may reserve more CPUs than there are. */
    size_t reserved = MIN((size_t)(declared->reserve.cpu_milli / 1000), hardware->n_cpus - 1);
    pool->cpus = hardware->cpus + reserved;
    pool->n_cpus = hardware->n_cpus - reserved;
    if (declared->cpu_milli && declared->cpu_milli < 1000 * (int64_t)hardware->n_cpus)
        pool->n_cpus = MIN(pool->n_cpus, (size_t)howmany(pool->cpu_milli, 1000));
}

static int compare_ids(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static void add_node(struct machine *machine, const char *name, const struct slice *slice)
{
    int *ids = xcalloc(slice->n_cpus, sizeof *ids);
    for (size_t i = 0; i < slice->n_cpus; i++)
        ids[i] = slice->cpus[i].id;
    qsort(ids, slice->n_cpus, sizeof *ids, compare_ids);
    APPEND(machine->nodes, machine->n_nodes) = (struct node){
        .name = xstrdup(name),
        .cpu_milli = slice->cpu_milli,
        .mem = slice->mem,
        .cpu_ids = ids,
        .n_cpu_ids = slice->n_cpus,
        .first_card = slice->first_card,
        .n_cards = slice->n_cards,
    };
}

static void add_counted(struct machine *machine, const struct config_list *resources)
{
    const struct counted *counted = resources->items;
    for (size_t i = 0; i < resources->count; i++)
        APPEND(machine->counted, machine->n_counted) =
            (struct counted){ xstrdup(counted[i].name), counted[i].amount };
}

int config_build_machine(const struct config *config, const struct hardware *hardware,
                         struct machine **ret, struct error *err)
{
    AUTO(machine_freep) struct machine *machine = xcalloc(1, sizeof *machine);
    if (cards_build(config, hardware, machine, err) < 0)
        return error_result(err);
    add_counted(machine, &config->resources);
    machine->scratch = config->scratch_size;

    struct slice pool = {
        .cpu_milli = config->machine.cpu_milli ?: hardware->cpu_milli,
        .mem = config->machine.mem ?: hardware->mem,
        .n_cards = machine->n_cards,
    };
    if (subtract_reserve(config, &pool, err) < 0)
        return error_result(err);
    choose_cpus(&config->machine, hardware, &pool);
    add_node(machine, NULL, &pool);
    *ret = TAKE(machine);
    return 0;
}
