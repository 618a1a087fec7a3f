/* pack.h - offers tasks to the scheduler one at a time, on a machine with a partition for each
 * node of a cluster. A task starts at once and stays for good, or is dropped. */
#pragma once

#include "tools/simulate/cluster.h"
#include "tools/simulate/request.h"

struct pack_result {
    size_t tasks, placed;
    /* The percentage of the GPUs in use when that much of them has been asked for. NAN if no
     * arrival brings the demand within half a point of it, as on a small cluster. */
    double allocated_at_100, allocated_at_130;
};

int pack_cluster(const struct cluster *cluster, enum policy policy, uint64_t seed,
                 struct pack_result *ret, struct error *err);
