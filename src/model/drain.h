/* drain.h - the parts of the machine on which no job may start. */
#pragma once

#include "base/alloc.h"

enum drain_kind { DRAIN_MACHINE, DRAIN_PARTITION, DRAIN_CARD };

static inline const char *drain_kind_name(enum drain_kind kind)
{
    return kind == DRAIN_MACHINE ? "machine" : kind == DRAIN_PARTITION ? "partition" : "gpu";
}

struct drain {
    enum drain_kind kind;
    char *name; /* a partition's name or a card's UUID; empty for the machine */
};

struct drains {
    struct drain *items;
    size_t count;
};

static inline void drains_add(struct drains *drains, enum drain_kind kind, const char *name)
{
    APPEND(drains->items, drains->count) = (struct drain){ kind, xstrdup(name) };
}

static inline void drains_free(struct drains *drains)
{
    for (size_t i = 0; i < drains->count; i++)
        free(drains->items[i].name);
    free(drains->items);
    *drains = (struct drains){ 0 };
}
