/* drain.h - the parts of the machine on which no job may start. */
#pragma once

#include <stdbool.h>
#include <strings.h>

#include "base/alloc.h"

enum drain_kind { DRAIN_MACHINE, DRAIN_PARTITION, DRAIN_CARD };

static inline const char *drain_kind_name(enum drain_kind kind)
{
    return kind == DRAIN_MACHINE ? "machine" : kind == DRAIN_PARTITION ? "partition" : "gpu";
}

struct drain {
    enum drain_kind kind;
    char *name;   /* a partition's name or a card's UUID; empty for the machine */
    char *reason; /* a sentence, if it was not a person who asked for it; else NULL */
    bool passing; /* it ends by itself, and is not stored */
    char *note;   /* for a person's, or NULL: "by root since Fri 8 Jan 09:00 CET: new driver" */
};

struct drains {
    struct drain *items;
    size_t count;
};

/* Copies it. */
static inline void drains_append(struct drains *drains, struct drain drain)
{
    drain.name = xstrdup(drain.name);
    drain.reason = xstrdup(drain.reason);
    drain.note = xstrdup(drain.note);
    APPEND(drains->items, drains->count) = drain;
}

static inline void drains_add(struct drains *drains, enum drain_kind kind, const char *name)
{
    drains_append(drains, (struct drain){ .kind = kind, .name = (char *)name });
}

/* NULL if there is none. */
static inline struct drain *drains_find(const struct drains *drains, enum drain_kind kind,
                                        const char *name)
{
    for (size_t i = 0; i < drains->count; i++)
        if (drains->items[i].kind == kind && strcasecmp(drains->items[i].name, name) == 0)
            return &drains->items[i];
    return NULL;
}

static inline void drains_free(struct drains *drains)
{
    for (size_t i = 0; i < drains->count; i++) {
        free(drains->items[i].name);
        free(drains->items[i].reason);
        free(drains->items[i].note);
    }
    free(drains->items);
    *drains = (struct drains){ 0 };
}
