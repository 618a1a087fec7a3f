/* cpu_split.h - which real CPUs the jobs of each node run on. */
#pragma once

#include "model/hardware.h"
#include "model/machine.h"

/* Real CPUs in topology order, where the threads of a core are adjacent. */
struct cpu_run {
    const struct cpu *cpus;
    size_t count;
};

/* Fills in each node's cpu_ids, in proportion to its cpu_milli, which is above 0. None is left
 * empty, and two nodes share a CPU only if there are more nodes than CPUs. */
void cpu_split(struct cpu_run run, struct machine *machine);
