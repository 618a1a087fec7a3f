#include "base/compare.h"
#include "config/build_machine.h"

#include <assert.h>
#include <string.h>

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

void cpu_split(struct cpu_run run, struct machine *machine)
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
