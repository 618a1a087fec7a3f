/* cluster.h - reads the node list and the task list of an Alibaba GPU trace. */
#pragma once

#include "model/card.h"

enum {
    CLUSTER_NODES_MAX = 10000,
    CLUSTER_TASKS_MAX = 200000,
    CLUSTER_MODELS_MAX = 64, /* a set of models is the bits of a uint64_t */
    NODE_GPUS_MAX = 64,
};

/* The trace counts in thousandths of a GPU, and the scheduler in millionths. */
enum { WHOLE_GPU_MILLI = 1000, FRACTION_PER_MILLI = WHOLE_CARD / WHOLE_GPU_MILLI };

#define ANY_MODEL UINT64_MAX

struct cluster_node {
    int64_t cpu_milli, mem;
    size_t gpus;
    size_t model; /* a position in cluster.models, if it has GPUs */
};

/* A task, which the trace calls a pod. */
struct pod {
    int64_t cpu_milli, mem;
    int64_t gpus;
    int64_t gpu_milli; /* of each: 0 if there is none, and a fraction only if there is one */
    uint64_t models;   /* those that will do; 0 if it names only ones that no node has */
};

struct cluster {
    struct cluster_node *nodes;
    size_t n_nodes;
    size_t n_gpus; /* at least one */
    struct strv models;
    struct pod *tasks; /* at least one wants a GPU */
    size_t n_tasks;
    size_t n_unmatched, first_unmatched_line; /* of tasks whose `models` is 0 */
};

static inline int64_t pod_demand(const struct pod *task)
{
    return task->gpus * task->gpu_milli;
}

static inline int64_t cluster_capacity(const struct cluster *cluster)
{
    return (int64_t)cluster->n_gpus * WHOLE_GPU_MILLI;
}

/* *cluster starts as { 0 }, and is the caller's to free even on failure. */
int cluster_read(const char *nodes_path, const char *tasks_path, struct cluster *cluster,
                 struct error *err);
void cluster_free(struct cluster *cluster);

/* A workload is drawn at random from a seed: the order of the nodes, and which tasks arrive when.
 *
 * The order of the calls to the generator is part of the protocol in docs/simulate.md. */

enum { DEMAND_PERCENT = 130, ARRIVALS_MAX = 1000000 };

/* Positions in one of the cluster's lists. */
struct order {
    uint32_t *items;
    size_t count;
};

struct workload {
    struct order nodes, arrivals;
};

/* Fails if it takes too many tasks to reach the demand. *draw is the caller's to free even then. */
int workload_make(const struct cluster *cluster, uint64_t seed, struct workload *workload,
                  struct error *err);
void workload_free(struct workload *workload);
