/* endings.h - the ends of running jobs, earliest first: a binary heap. Starts as { 0 }. */
#pragma once

#include "base/text/units.h"

struct ending {
    int64_t time;
    size_t line; /* the earlier wins a tie */
    int64_t id;
};

struct endings {
    struct ending *items;
    size_t count;
    size_t slots; /* the highest count so far */
};

void endings_add(struct endings *endings, struct ending ending);
/* NEVER if there are none. */
int64_t endings_next_time(const struct endings *endings);
/* Removes the earliest; there must be one. */
struct ending endings_take(struct endings *endings);
void endings_free(struct endings *endings);

/* For when there are none, and nothing else is due. */
#define LEFT_WAITING                                                                               \
    "the scheduler left %zu jobs waiting on an idle machine; this is a fault in tessel, please "   \
    "report it"
