/* Which real CPUs each job runs on.
 *
 * Only millicores decide what fits. A job that asks for exclusive cores gets them if real ones
 * are left, which fails only on a machine that is declared larger than it is. All other jobs
 * share the rest of their node. */
#include "base/compare.h"
#include "sched/place/private.h"

static bool ids_hold(const int *ids, size_t count, int id)
{
    return count && bsearch(&id, ids, count, sizeof id, compare_ints);
}

/* Only the CPUs of the result are set: the node's, less those that some job has to itself. */
static struct grant shared_cpus(const struct sched *sched, size_t at)
{
    const struct node *node = &sched->machine->nodes[at];
    struct grant left = { .cpu_ids = xmemdup(node->cpu_ids, node->n_cpu_ids * sizeof(int)),
                          .n_cpu_ids = node->n_cpu_ids };
    for (const struct run *run = sched->place->n_exclusive ? sched->place->runs : NULL; run;
         run = run->next) {
        if (!run->grant.exclusive)
            continue;
        size_t kept = 0;
        for (size_t i = 0; i < left.n_cpu_ids; i++)
            if (!ids_hold(run->grant.cpu_ids, run->grant.n_cpu_ids, left.cpu_ids[i]))
                left.cpu_ids[kept++] = left.cpu_ids[i];
        left.n_cpu_ids = kept;
    }
    return left;
}

/* After a reload, or where partitions overlap, exclusive jobs may hold all of a node. */
static struct grant shared_cpus_or_all(const struct sched *sched, size_t at)
{
    const struct node *node = &sched->machine->nodes[at];
    struct grant left = shared_cpus(sched, at);
    for (size_t i = 0, none = !left.n_cpu_ids; none && i < node->n_cpu_ids; i++)
        left.cpu_ids[left.n_cpu_ids++] = node->cpu_ids[i];
    return left;
}

/* The free threads of one physical core. */
struct core {
    int numa;
    size_t first, end; /* in machine->cpus */
    size_t n_free;
    /* Of its NUMA node: */
    size_t whole_nearby; /* CPUs in wholly free cores */
    size_t cards_nearby; /* the job's cards */
    bool suffices;
};

struct cores {
    struct core *items;
    size_t count;
};

static bool is_whole(const struct core *core)
{
    return core->n_free == core->end - core->first;
}

/* A NUMA node that can serve the job alone; the one with its cards; then the tightest that
 * suffices, or else the roomiest. */
static int compare_cores(const void *left, const void *right)
{
    const struct core *a = left, *b = right;
    if (a->suffices != b->suffices)
        return a->suffices ? -1 : 1;
    if (a->cards_nearby != b->cards_nearby)
        return a->cards_nearby > b->cards_nearby ? -1 : 1;
    if (a->whole_nearby != b->whole_nearby)
        return (a->whole_nearby < b->whole_nearby) == a->suffices ? -1 : 1;
    /* From the top, since the system's own work gathers on the first CPUs. */
    return a->numa != b->numa ? b->numa - a->numa : (a->first < b->first) - (a->first > b->first);
}

static void describe_surroundings(const struct sched *sched, const struct run *run,
                                  const struct cores *cores, size_t wanted, struct core *core)
{
    size_t free_nearby = 0;
    for (const struct core *it = cores->items; it < cores->items + cores->count; it++) {
        core->whole_nearby += it->numa == core->numa && is_whole(it) ? it->n_free : 0;
        free_nearby += it->numa == core->numa ? it->n_free : 0;
    }
    size_t odd = wanted % (core->end - core->first);
    core->suffices = core->whole_nearby >= wanted - odd && free_nearby >= wanted;
    for (size_t i = 0; i < run->n_holds; i++)
        core->cards_nearby += sched->machine->cards[run->holds[i].card].numa == core->numa;
}

/* Best first. */
static struct cores list_cores(const struct sched *sched, const struct run *run,
                               const struct grant *unused, size_t wanted)
{
    const struct machine *machine = sched->machine;
    struct cores cores = { 0 };
    for (size_t i = 0; i < machine->n_cpus; i++) {
        const struct cpu *cpu = &machine->cpus[i];
        if (!i || cpu[-1].core != cpu->core)
            APPEND(cores.items, cores.count) = (struct core){ .numa = cpu->numa, .first = i };
        cores.items[cores.count - 1].end = i + 1;
        cores.items[cores.count - 1].n_free +=
            ids_hold(unused->cpu_ids, unused->n_cpu_ids, cpu->id);
    }
    for (size_t i = 0; i < cores.count; i++)
        describe_surroundings(sched, run, &cores, wanted, &cores.items[i]);
    if (cores.count > 1)
        qsort(cores.items, cores.count, sizeof *cores.items, compare_cores);
    return cores;
}

static void take_threads(const struct machine *machine, const struct grant *unused, size_t wanted,
                         struct core *core, struct grant *grant)
{
    for (size_t i = core->first; core->n_free && i < core->end && grant->n_cpu_ids < wanted; i++)
        if (ids_hold(unused->cpu_ids, unused->n_cpu_ids, machine->cpus[i].id))
            APPEND(grant->cpu_ids, grant->n_cpu_ids) = machine->cpus[i].id;
    core->n_free = 0;
}

/* Whole cores while the job can fill them. What remains comes from cores that are already split, so
 * as to keep whole ones for others. One NUMA node that suffices gives all of it. */
static void take_cores(const struct sched *sched, struct run *run, const struct grant *unused,
                       size_t wanted)
{
    enum { FILLED, SPLIT, ANY };
    struct cores cores = list_cores(sched, run, unused, wanted);
    for (int kind = FILLED; kind <= ANY; kind++) {
        for (struct core *core = cores.items; core != cores.items + cores.count; core++) {
            bool fills = is_whole(core) && core->n_free <= wanted - run->grant.n_cpu_ids;
            bool elsewhere = cores.items[0].suffices && core->numa != cores.items[0].numa;
            if (!elsewhere && (kind == FILLED ? fills : kind == ANY || !is_whole(core)))
                take_threads(sched->machine, unused, wanted, core, &run->grant);
        }
    }
    free(cores.items);
    qsort(run->grant.cpu_ids, run->grant.n_cpu_ids, sizeof(int), compare_ints);
    run->grant.exclusive = true;
}

/* One CPU stays shared, unless exclusive jobs would then hold all that the node is declared to
 * have, so that no other job can be there. */
static bool has_cores_for(const struct sched *sched, const struct run *run, size_t n_unused)
{
    const struct node *node = &sched->machine->nodes[run->node];
    size_t wanted = (size_t)(run->job->group->needs.cpu_milli / 1000);
    if (wanted != n_unused)
        return wanted < n_unused;
    for (const struct run *other = sched->place->runs; other; other = other->next)
        if (other != run && other->node == run->node && !other->grant.exclusive && !other->paused)
            return false;
    return node->cpu_milli <= 1000 * (int64_t)node->n_cpu_ids;
}

void cores_grant(const struct sched *sched, struct run *run)
{
    const struct needs *needs = &run->job->group->needs;
    if (needs->exclusive_cores) {
        AUTO(grant_free) struct grant unused = shared_cpus(sched, run->node);
        if (has_cores_for(sched, run, unused.n_cpu_ids)) {
            take_cores(sched, run, &unused, (size_t)(needs->cpu_milli / 1000));
            return;
        }
    }
    struct grant shared = shared_cpus_or_all(sched, run->node);
    run->grant.cpu_ids = shared.cpu_ids;
    run->grant.n_cpu_ids = shared.n_cpu_ids;
}

static void move_to_cpus(struct sched *sched, struct run *run, const struct grant *shared)
{
    size_t size = shared->n_cpu_ids * sizeof(int);
    if (run->grant.n_cpu_ids == shared->n_cpu_ids &&
        (!size || memcmp(run->grant.cpu_ids, shared->cpu_ids, size) == 0))
        return;
    free(run->grant.cpu_ids);
    run->grant.cpu_ids = xmemdup(shared->cpu_ids, size);
    run->grant.n_cpu_ids = shared->n_cpu_ids;
    if (!run->job->group->traits.offer)
        emit(sched,
             (struct action){ ACTION_MOVE, run->job->id, run->job->attempt, .grant = &run->grant });
}

void cores_settle(struct sched *sched)
{
    for (size_t node = 0; own(sched)->cores_changed && node < sched->machine->n_nodes; node++) {
        AUTO(grant_free) struct grant shared = shared_cpus_or_all(sched, node);
        for (struct run *run = own(sched)->runs; run; run = run->next)
            if (run->node == node && !run->grant.exclusive)
                move_to_cpus(sched, run, &shared);
    }
    own(sched)->cores_changed = false;
}
