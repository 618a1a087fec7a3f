/* fifo.h - ids, first in and first out. An empty one is { 0 }, and owns no memory. */
#pragma once

#include <assert.h>

#include "base/alloc.h"

struct fifo {
    int64_t *ids;
    size_t head, end;
};

static inline size_t fifo_count(const struct fifo *fifo)
{
    return fifo->end - fifo->head;
}

static inline void fifo_push(struct fifo *fifo, int64_t id)
{
    APPEND(fifo->ids, fifo->end) = id;
}

static inline int64_t fifo_first(const struct fifo *fifo)
{
    assert(fifo_count(fifo) > 0);
    return fifo->ids[fifo->head];
}

static inline int64_t fifo_pop(struct fifo *fifo)
{
    int64_t id = fifo_first(fifo);
    if (++fifo->head == fifo->end) {
        free(fifo->ids);
        *fifo = (struct fifo){ 0 };
    }
    return id;
}
