#include "tools/simulate/baselines.h"

#include <math.h>

/* The published score measures what is left against twice the trace's largest node. */
#define CPU_MILLI_SCALE INT64_C(256000)
#define GPU_MILLI_SCALE INT64_C(16000)

static void choose_tightest(const struct needs *needs, const struct node_view *view,
                            size_t *ret_card)
{
    if (!needs->share_fraction)
        return;
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < view->node->n_cards; i++) {
        if (view->card_free[i] >= needs->share_fraction && view->card_free[i] < least) {
            least = view->card_free[i];
            *ret_card = i;
        }
    }
}

int64_t place_first_fit(void *context, const struct needs *needs, const struct node_view *view,
                        size_t *ret_card)
{
    (void)context;
    choose_tightest(needs, view, ret_card);
    return 0;
}

int64_t place_best_fit(void *context, const struct needs *needs, const struct node_view *view,
                       size_t *ret_card)
{
    (void)context;
    choose_tightest(needs, view, ret_card);
    int64_t cpu_left = view->cpu_milli_free - needs->cpu_milli;
    int64_t gpu_left = -(needs->share_fraction ?: needs->gpus * WHOLE_CARD);
    for (size_t i = 0; i < view->node->n_cards; i++)
        gpu_left += view->card_free[i];
    /* One division, so that a score that is a whole number is not rounded below it. */
    int64_t left = cpu_left + gpu_left / FRACTION_PER_MILLI * (CPU_MILLI_SCALE / GPU_MILLI_SCALE);
    return (int64_t)floor((double)(100 * (CPU_MILLI_SCALE - left)) / CPU_MILLI_SCALE);
}

enum { COMMON_PERCENT = 95 };

/* Tasks that differ in memory alone. */
struct shape {
    struct pod task;
    int64_t count;
};

struct shapes {
    struct shape *items;
    size_t count;
};

struct fgd {
    struct shapes served[CLUSTER_MODELS_MAX]; /* by each model, the largest gpu_milli first */
    int64_t n_common;                         /* tasks of the common shapes, with GPUs or not */
    size_t *card_models;                      /* for each card of the machine */
};

/* What a node has free. */
struct room {
    int64_t cpu_milli;
    int64_t gpu_milli[NODE_GPUS_MAX]; /* descending */
    size_t n_gpus;
};

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_tasks(const void *left, const void *right)
{
    const struct pod *a = left, *b = right;
    return COMPARE(b->gpu_milli, a->gpu_milli) ?: COMPARE(b->gpus, a->gpus) ?:
           COMPARE(b->cpu_milli, a->cpu_milli) ?: COMPARE(b->models, a->models);
}

static int compare_sizes(const void *left, const void *right)
{
    const struct shape *a = left, *b = right;
    return compare_tasks(&a->task, &b->task);
}

static int compare_counts(const void *left, const void *right)
{
    const struct shape *a = left, *b = right;
    return COMPARE(b->count, a->count) ?: compare_sizes(a, b);
}

/* The commonest first. */
static struct shapes count_shapes(const struct cluster *cluster)
{
    AUTO_FREE struct pod *tasks = xmemdup(cluster->tasks, cluster->n_tasks * sizeof *tasks);
    qsort(tasks, cluster->n_tasks, sizeof *tasks, compare_tasks);
    struct shapes shapes = { .items = xcalloc(cluster->n_tasks, sizeof *shapes.items) };
    for (size_t i = 0; i < cluster->n_tasks; i++) {
        if (!i || compare_tasks(&tasks[i - 1], &tasks[i]) != 0)
            shapes.items[shapes.count++].task = tasks[i];
        shapes.items[shapes.count - 1].count++;
    }
    qsort(shapes.items, shapes.count, sizeof *shapes.items, compare_counts);
    return shapes;
}

static void learn_shapes(struct fgd *fgd, const struct cluster *cluster)
{
    struct shapes shapes = count_shapes(cluster);
    size_t kept = 0;
    while (fgd->n_common * 100 < (int64_t)cluster->n_tasks * COMMON_PERCENT)
        fgd->n_common += shapes.items[kept++].count;
    qsort(shapes.items, kept, sizeof *shapes.items, compare_sizes);
    for (size_t model = 0; model < cluster->models.count; model++) {
        struct shapes *served = &fgd->served[model];
        for (size_t i = 0; i < kept; i++)
            if (shapes.items[i].task.gpus && shapes.items[i].task.models >> model & 1)
                APPEND(served->items, served->count) = shapes.items[i];
    }
    free(shapes.items);
}

struct fgd *fgd_new(const struct cluster *cluster, const struct order *nodes)
{
    struct fgd *fgd = xcalloc(1, sizeof *fgd);
    learn_shapes(fgd, cluster);
    size_t *next = fgd->card_models = xcalloc(cluster->n_gpus, sizeof *next);
    for (size_t i = 0; i < nodes->count; i++) {
        const struct cluster_node *node = &cluster->nodes[nodes->items[i]];
        for (size_t gpu = 0; gpu < node->gpus; gpu++)
            *next++ = node->model;
    }
    return fgd;
}

void fgd_free(struct fgd *fgd)
{
    if (!fgd)
        return;
    for (size_t model = 0; model < CLUSTER_MODELS_MAX; model++)
        free(fgd->served[model].items);
    free(fgd->card_models);
    free(fgd);
}

static void room_add_gpu(struct room *room, int64_t milli)
{
    size_t at = room->n_gpus++;
    for (; at && room->gpu_milli[at - 1] < milli; at--)
        room->gpu_milli[at] = room->gpu_milli[at - 1];
    room->gpu_milli[at] = milli;
}

/* The node once it has given `needs`, any share coming from `card`. */
static void room_after(const struct node_view *view, const struct needs *needs, size_t card,
                       struct room *ret)
{
    ret->cpu_milli = view->cpu_milli_free - needs->cpu_milli;
    ret->n_gpus = 0;
    int64_t whole = needs->share_fraction ? 0 : needs->gpus;
    for (size_t i = 0; i < view->node->n_cards; i++) {
        int64_t left = view->card_free[i] - (i == card ? needs->share_fraction : 0);
        if (whole && left == WHOLE_CARD)
            whole--;
        else if (left)
            room_add_gpu(ret, left / FRACTION_PER_MILLI);
    }
}

/* The free GPU that a task could not use, summed over the common tasks. As shapes and GPUs both
 * descend in size, one walk finds the GPUs that are large enough for each shape. */
static int64_t fragment(const struct fgd *fgd, const struct node_view *view,
                        const struct needs *needs, size_t card)
{
    struct room room;
    room_after(view, needs, card, &room);
    if (!room.n_gpus)
        return 0;

    const struct shapes *served = &fgd->served[fgd->card_models[view->node->first_card]];
    int64_t usable = 0, large_milli = 0, free_milli = 0;
    size_t n_large = 0;
    for (size_t i = 0; i < served->count; i++) {
        const struct pod *task = &served->items[i].task;
        while (n_large < room.n_gpus && room.gpu_milli[n_large] >= task->gpu_milli)
            large_milli += room.gpu_milli[n_large++];
        if (task->gpus <= (int64_t)n_large && task->cpu_milli <= room.cpu_milli)
            usable += served->items[i].count * large_milli;
    }
    for (size_t i = 0; i < room.n_gpus; i++)
        free_milli += room.gpu_milli[i];
    return fgd->n_common * free_milli - usable;
}

static int64_t score_fall(const struct fgd *fgd, int64_t fall)
{
    double gpus = (double)fall / (double)fgd->n_common / WHOLE_GPU_MILLI;
    return (int64_t)(100 / (1 + exp(-gpus)));
}

/* The first of the cards with the least room above `bound`, or -1. */
static ssize_t tightest_above(const struct node_view *view, int64_t bound)
{
    ssize_t best = -1;
    for (size_t i = 0; i < view->node->n_cards; i++)
        if (view->card_free[i] > bound && (best < 0 || view->card_free[i] < view->card_free[best]))
            best = (ssize_t)i;
    return best;
}

int64_t place_fgd(void *context, const struct needs *needs, const struct node_view *view,
                  size_t *ret_card)
{
    static const struct needs nothing = { 0 };
    const struct fgd *fgd = context;
    int64_t before = fragment(fgd, view, &nothing, 0);
    if (!needs->share_fraction)
        return score_fall(fgd, before - fragment(fgd, view, needs, 0));

    int64_t best = -1;
    for (ssize_t card = tightest_above(view, needs->share_fraction - 1); card >= 0;
         card = tightest_above(view, view->card_free[card])) {
        int64_t score = score_fall(fgd, before - fragment(fgd, view, needs, (size_t)card));
        if (score > best) {
            best = score;
            *ret_card = (size_t)card;
        }
    }
    return best;
}
