/* machines.h - machines for the scheduler's tests. */
#pragma once

#include "base/units.h"
#include "sched/sched.h"

struct model {
    const char *name;
    int capability; /* in tenths */
    int64_t mem;
};

enum { RTX_3090, RTX_2080, TITAN, A100, T4, UNIFIED, MODEL_COUNT };
extern const struct model models[MODEL_COUNT];

/* The first node has no name if `name` is NULL. */
void add_node(struct machine *machine, const char *name, int64_t cpus, int64_t mem);
/* To the latest node. A card's UUID follows from its model and position. */
void add_cards(struct machine *machine, int model, size_t count);
