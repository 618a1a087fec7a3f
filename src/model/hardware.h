/* hardware.h - what discovery found, before the configuration has its say. */
#pragma once

#include "model/card.h"

struct cpu {
    int id;   /* the kernel's number, as affinity masks use it */
    int core; /* equal for the threads of one physical core, and unique across packages */
    int numa; /* -1 if unknown */
};

struct hardware {
    struct cpu *cpus; /* those the daemon may use, in topology order: siblings are adjacent */
    size_t n_cpus;
    int64_t cpu_milli; /* 1000 for each, or less under a cgroup's quota */
    int64_t mem;       /* bytes, within the cgroup's limit */
    struct card *cards;
    size_t n_cards;
    int *lost; /* the indexes of those left out because they are lost or need a reset */
    size_t n_lost;
    char *gpu_problem; /* why cards may be missing, for the user; NULL if all is well */
};

static inline void hardware_free(struct hardware *hardware)
{
    for (size_t i = 0; i < hardware->n_cards; i++)
        card_free(&hardware->cards[i]);
    free(hardware->cards);
    free(hardware->cpus);
    free(hardware->gpu_problem);
    free(hardware->lost);
    *hardware = (struct hardware){ 0 };
}
