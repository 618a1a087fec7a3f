#include "tools/simulate/pack.h"

#include <math.h>
#include <stdio.h>

#include "sched/sched.h"
#include "tools/simulate/baselines.h"
#include "ui/term/term.h"

/* The allocations noted while the demand rounds to `percent` of the capacity. */
struct sample {
    int64_t percent;
    int64_t sum, count;
};

struct packing {
    struct workload workload;
    struct fgd *fgd;
    struct sched *sched;
};

static void packing_free(struct packing *packing)
{
    if (packing->sched)
        sched_free(packing->sched);
    fgd_free(packing->fgd);
    workload_free(&packing->workload);
}

/* Its cards have no known memory, so shares of them are booked exactly, in millionths. */
static void add_partition(struct machine *machine, const struct cluster *cluster, size_t position)
{
    const struct cluster_node *node = &cluster->nodes[position];
    APPEND(machine->nodes, machine->n_nodes) = (struct node){
        .name = xasprintf("node%zu", position),
        .cpu_milli = node->cpu_milli,
        .mem = node->mem,
        .first_card = machine->n_cards,
        .n_cards = node->gpus,
    };
    for (size_t i = 0; i < node->gpus; i++) {
        struct card card = { .index = (int)machine->n_cards, .minor = -1, .stand_in = true };
        snprintf(card.uuid, sizeof card.uuid, "GPU-%d", card.index);
        snprintf(card.name, sizeof card.name, "%s", cluster->models.items[node->model]);
        APPEND(machine->cards, machine->n_cards) = card;
    }
}

static void start_scheduler(struct packing *packing, const struct cluster *cluster,
                            enum policy policy)
{
    static placement_fn *const placements[POLICY_COUNT] = {
        [POLICY_FIRST_FIT] = place_first_fit,
        [POLICY_BEST_FIT] = place_best_fit,
        [POLICY_FGD] = place_fgd,
    };
    const struct order *nodes = &packing->workload.nodes;
    struct sched_settings settings = SCHED_DEFAULTS;
    settings.placement = placements[policy];
    if (policy == POLICY_FGD)
        settings.placement_context = packing->fgd = fgd_new(cluster, nodes);

    struct machine *machine = xcalloc(1, sizeof *machine);
    for (size_t i = 0; i < nodes->count; i++)
        add_partition(machine, cluster, nodes->items[i]);
    packing->sched = sched_new(machine, &settings);
}

static void add_quoted(struct strbuf *out, const char *text)
{
    strbuf_puts(out, "\"");
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            strbuf_puts(out, "\\");
        strbuf_add(out, text, 1);
    }
    strbuf_puts(out, "\"");
}

/* An expression, since a filter by model matches words: "RTX 3090" would take an "RTX 3090 Ti". */
static char *where_model_is(const struct cluster *cluster, uint64_t models)
{
    struct strbuf where = { 0 };
    for (size_t i = 0; i < cluster->models.count; i++) {
        if (!(models >> i & 1))
            continue;
        strbuf_separate(&where, " || ");
        strbuf_puts(&where, "name == ");
        add_quoted(&where, cluster->models.items[i]);
    }
    return where.length ? strbuf_take(&where) : xstrdup("false");
}

static struct needs needs_of_task(const struct cluster *cluster, const struct pod *task)
{
    bool share = task->gpu_milli < WHOLE_GPU_MILLI;
    return (struct needs){
        .cpu_milli = task->cpu_milli,
        .cpus_given = true,
        .mem = task->mem,
        .gpus = task->gpus,
        .share_fraction = share ? task->gpu_milli * FRACTION_PER_MILLI : 0,
        .filter.where = task->models == ANY_MODEL ? NULL : where_model_is(cluster, task->models),
    };
}

/* Returns whether the event started a job. The clock stands still, since nothing waits or ends. */
static int apply(struct sched *sched, struct sched_event event, struct error *err)
{
    struct actions actions;
    if (sched_apply(sched, &event, 0, &actions, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < actions.count; i++)
        if (actions.items[i].kind == ACTION_START)
            return 1;
    return 0;
}

/* Returns whether the task was placed. */
static int offer_task(struct sched *sched, const struct cluster *cluster, const struct pod *task,
                      int64_t id, struct error *err)
{
    AUTO(needs_free) struct needs needs = needs_of_task(cluster, task);
    struct sched_job job = { .id = id, .needs = &needs };
    int result = apply(sched, (struct sched_event){ EVENT_SUBMIT, .job = &job }, err);
    if (result == -ERANGE)
        return 0;
    if (!result)
        result = apply(sched, (struct sched_event){ .kind = EVENT_PASS }, err);
    return result ?: apply(sched, (struct sched_event){ .kind = EVENT_CANCEL, .id = id }, err);
}

static void sample_add(struct sample *sample, int64_t arrived, int64_t allocated, int64_t capacity)
{
    if ((100 * arrived + capacity / 2) / capacity != sample->percent)
        return;
    sample->sum += allocated;
    sample->count++;
}

static double sample_mean_percent(const struct sample *sample, int64_t capacity)
{
    return sample->count ? 100 * (double)sample->sum / (double)(sample->count * capacity) : NAN;
}

static int offer_tasks(struct sched *sched, const struct cluster *cluster,
                       const struct order *arrivals, struct pack_result *ret, struct error *err)
{
    AUTO(progress_end) struct progress progress = progress_start(arrivals->count, "tasks");
    struct sample at_100 = { .percent = 100 }, at_130 = { .percent = DEMAND_PERCENT };
    int64_t capacity = cluster_capacity(cluster), arrived = 0, allocated = 0;
    size_t n_placed = 0;
    for (size_t i = 0; i < arrivals->count; i++) {
        const struct pod *task = &cluster->tasks[arrivals->items[i]];
        int placed = offer_task(sched, cluster, task, (int64_t)i + 1, err);
        if (placed < 0)
            return error_prefix(err, "the scheduler refused a task");
        n_placed += (size_t)placed;
        arrived += pod_demand(task);
        allocated += placed * pod_demand(task);
        sample_add(&at_100, arrived, allocated, capacity);
        sample_add(&at_130, arrived, allocated, capacity);
        progress_update(&progress, i + 1);
    }
    *ret = (struct pack_result){
        .tasks = arrivals->count,
        .placed = n_placed,
        .allocated_at_100 = sample_mean_percent(&at_100, capacity),
        .allocated_at_130 = sample_mean_percent(&at_130, capacity),
    };
    return 0;
}

int pack_cluster(const struct cluster *cluster, enum policy policy, uint64_t seed,
                 struct pack_result *ret, struct error *err)
{
    AUTO(packing_free) struct packing packing = { 0 };
    if (workload_make(cluster, seed, &packing.workload, err) < 0)
        return error_result(err);
    start_scheduler(&packing, cluster, policy);
    return offer_tasks(packing.sched, cluster, &packing.workload.arrivals, ret, err);
}
