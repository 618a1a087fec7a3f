#include "tools/simulate/cluster.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/random.h"
#include "tools/simulate/input.h"
#include "ui/term/term.h"

/* Low enough that sums over the largest cluster cannot overflow. */
#define MEMORY_MIB_MAX INT64_C(100000000)

/* Positions in both lists of columns. */
enum { COLUMN_CPU, COLUMN_MEM, COLUMN_GPUS, COLUMN_MODEL, COLUMN_GPU_MILLI };

static const struct csv_column node_columns[] = {
    [COLUMN_CPU] = { "cpu_milli", .max = CPU_LIMIT_MILLI },
    [COLUMN_MEM] = { "memory_mib", .max = MEMORY_MIB_MAX },
    [COLUMN_GPUS] = { "gpu", .max = NODE_GPUS_MAX },
    [COLUMN_MODEL] = { .name = "model" },
    { 0 },
};

static const struct csv_column task_columns[] = {
    [COLUMN_CPU] = { "cpu_milli", .max = CPU_LIMIT_MILLI },
    [COLUMN_MEM] = { "memory_mib", .max = MEMORY_MIB_MAX },
    [COLUMN_GPUS] = { "num_gpu", .max = NODE_GPUS_MAX },
    [COLUMN_MODEL] = { "gpu_spec", .optional = true },
    [COLUMN_GPU_MILLI] = { "gpu_milli", .max = WHOLE_GPU_MILLI },
    { 0 },
};

/* Its position, or the count of models if no node has it. */
static size_t find_model(const struct cluster *cluster, const char *name)
{
    size_t at = 0;
    while (at < cluster->models.count && strcasecmp(cluster->models.items[at], name) != 0)
        at++;
    return at;
}

/* Names in two encodings would not match. Other columns are numbers, or are not read. */
static int check_models(const struct csv *csv, struct error *err)
{
    if (text_require_utf8(csv->input.path, csv->input.line, csv_text(csv, COLUMN_MODEL), err) < 0)
        return error_set(err, EBADMSG, "%s", err->text);
    return 0;
}

static int read_model(struct cluster *cluster, const struct csv *csv, size_t *ret,
                      struct error *err)
{
    const char *name = csv_text(csv, COLUMN_MODEL);
    if (!*name)
        return input_error(&csv->input, err,
                           "the node has GPUs but no model; name one, or remove a row of totals");
    *ret = find_model(cluster, name);
    if (*ret < cluster->models.count)
        return 0;
    if (strlen(name) >= CARD_NAME_SIZE)
        return input_error(&csv->input, err, "the model is over %d bytes long; shorten it",
                           CARD_NAME_SIZE - 1);
    if (check_models(csv, err) < 0)
        return error_result(err);
    if (cluster->models.count == CLUSTER_MODELS_MAX)
        return input_error(&csv->input, err, "there are over %d models; give like ones one name",
                           CLUSTER_MODELS_MAX);
    strv_add(&cluster->models, name);
    return 0;
}

static int read_node(struct cluster *cluster, const struct csv *csv, struct error *err)
{
    struct cluster_node node = { 0 };
    int64_t gpus;
    if (cluster->n_nodes == CLUSTER_NODES_MAX)
        return input_error(&csv->input, err, "there are over %d nodes; use a part of the list",
                           CLUSTER_NODES_MAX);
    if (csv_integer(csv, COLUMN_CPU, &node.cpu_milli, err) < 0 ||
        csv_integer(csv, COLUMN_MEM, &node.mem, err) < 0 ||
        csv_integer(csv, COLUMN_GPUS, &gpus, err) < 0 ||
        (gpus && read_model(cluster, csv, &node.model, err) < 0))
        return error_result(err);
    node.mem *= MIB;
    node.gpus = (size_t)gpus;
    cluster->n_gpus += node.gpus;
    APPEND(cluster->nodes, cluster->n_nodes) = node;
    return 0;
}

static uint64_t parse_models(const struct cluster *cluster, char *spec)
{
    if (!*spec)
        return ANY_MODEL;
    uint64_t models = 0;
    while (spec) {
        size_t at = find_model(cluster, text_trim(strsep(&spec, "|")));
        if (at < cluster->models.count)
            models |= UINT64_C(1) << at;
    }
    return models;
}

static int read_task_gpus(const struct cluster *cluster, const struct csv *csv, struct pod *task,
                          struct error *err)
{
    if (csv_integer(csv, COLUMN_GPU_MILLI, &task->gpu_milli, err) < 0 || check_models(csv, err) < 0)
        return error_result(err);
    if (!task->gpu_milli || (task->gpus > 1 && task->gpu_milli < WHOLE_GPU_MILLI))
        return input_error(&csv->input, err,
                           "num_gpu is %" PRId64 " but gpu_milli is %" PRId64
                           "; write 1000 for whole GPUs, or 1 to 999 for a share of a single one",
                           task->gpus, task->gpu_milli);
    task->models = parse_models(cluster, csv_text(csv, COLUMN_MODEL));
    return 0;
}

static int read_task(struct cluster *cluster, const struct csv *csv, struct error *err)
{
    struct pod task = { .models = ANY_MODEL };
    if (cluster->n_tasks == CLUSTER_TASKS_MAX)
        return input_error(&csv->input, err, "there are over %d tasks; use a part of the list",
                           CLUSTER_TASKS_MAX);
    if (csv_integer(csv, COLUMN_CPU, &task.cpu_milli, err) < 0 ||
        csv_integer(csv, COLUMN_MEM, &task.mem, err) < 0 ||
        csv_integer(csv, COLUMN_GPUS, &task.gpus, err) < 0 ||
        (task.gpus && read_task_gpus(cluster, csv, &task, err) < 0))
        return error_result(err);
    if (!task.models && !cluster->n_unmatched++)
        cluster->first_unmatched_line = csv->input.line;
    task.mem *= MIB;
    APPEND(cluster->tasks, cluster->n_tasks) = task;
    return 0;
}

typedef int row_fn(struct cluster *cluster, const struct csv *csv, struct error *err);

static int read_rows(struct cluster *cluster, const char *path, const struct csv_column *columns,
                     row_fn *read_row, struct error *err)
{
    AUTO(csv_close) struct csv csv = { 0 };
    if (csv_open(&csv, path, columns, err) < 0)
        return error_result(err);
    int more;
    while ((more = csv_next(&csv, err)) > 0)
        if (read_row(cluster, &csv, err) < 0)
            return error_result(err);
    return more;
}

int cluster_read(const char *nodes_path, const char *tasks_path, struct cluster *cluster,
                 struct error *err)
{
    if (read_rows(cluster, nodes_path, node_columns, read_node, err) < 0)
        return error_result(err);
    if (!cluster->n_gpus)
        return error_set(err, EBADMSG, "%s has no node with a GPU; add one whose gpu is above 0",
                         nodes_path);
    if (read_rows(cluster, tasks_path, task_columns, read_task, err) < 0)
        return error_result(err);
    if (cluster->n_unmatched) /* right for a part of a cluster, but otherwise a misspelling */
        term_say("%s:%zu: no node has a model that gpu_spec names, so %zu such task%s cannot be "
                 "placed; check its spelling against %s",
                 tasks_path, cluster->first_unmatched_line, cluster->n_unmatched,
                 plural((int64_t)cluster->n_unmatched), nodes_path);
    for (size_t i = 0; i < cluster->n_tasks; i++)
        if (cluster->tasks[i].gpus)
            return 0;
    return error_set(err, EBADMSG,
                     "%s has no task that wants a GPU; add one whose num_gpu is above 0",
                     tasks_path);
}

void cluster_free(struct cluster *cluster)
{
    free(cluster->nodes);
    free(cluster->tasks);
    strv_free(&cluster->models);
    *cluster = (struct cluster){ 0 };
}

static struct order shuffled(size_t count, uint64_t *state)
{
    struct order order = { 0 };
    for (uint32_t i = 0; i < count; i++)
        APPEND(order.items, order.count) = i;
    for (size_t left = order.count; left > 1; left--) {
        size_t other = random_below(state, left);
        uint32_t held = order.items[left - 1];
        order.items[left - 1] = order.items[other];
        order.items[other] = held;
    }
    return order;
}

static void thin_out(const struct cluster *cluster, int64_t excess, uint64_t *state,
                     struct order *arrivals)
{
    while (excess > 0 && arrivals->count) {
        size_t at = random_below(state, arrivals->count--);
        uint32_t *victim = &arrivals->items[at];
        excess -= pod_demand(&cluster->tasks[*victim]);
        memmove(victim, victim + 1, (arrivals->count - at) * sizeof *victim);
    }
}

static int fill_up(const struct cluster *cluster, int64_t room, uint64_t *state,
                   struct order *arrivals, struct error *err)
{
    for (;;) {
        uint32_t row = (uint32_t)random_below(state, cluster->n_tasks);
        room -= pod_demand(&cluster->tasks[row]);
        if (room < 0)
            return 0;
        if (arrivals->count == ARRIVALS_MAX)
            return error_set(err, E2BIG,
                             "it takes over %d of these tasks to ask for %d%% of the GPUs; "
                             "use fewer nodes, or tasks that want more",
                             ARRIVALS_MAX, DEMAND_PERCENT);
        APPEND(arrivals->items, arrivals->count) = row;
    }
}

int workload_make(const struct cluster *cluster, uint64_t seed, struct workload *workload,
                  struct error *err)
{
    assert(cluster->n_tasks);
    uint64_t state = seed;
    workload->nodes = shuffled(cluster->n_nodes, &state);
    workload->arrivals = shuffled(cluster->n_tasks, &state);

    int64_t room = cluster_capacity(cluster) * DEMAND_PERCENT / 100;
    for (size_t i = 0; i < cluster->n_tasks; i++)
        room -= pod_demand(&cluster->tasks[i]);
    if (room >= 0)
        return fill_up(cluster, room, &state, &workload->arrivals, err);
    thin_out(cluster, -room, &state, &workload->arrivals);
    return 0;
}

void workload_free(struct workload *workload)
{
    free(workload->nodes.items);
    free(workload->arrivals.items);
    *workload = (struct workload){ 0 };
}
