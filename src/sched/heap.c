#include "sched/heap.h"

static void put(struct heap *heap, size_t at, struct job *job)
{
    heap->jobs[at] = job;
    job->heap_at = (uint32_t)at + 1;
}

/* Fills the hole at `at` with `job`, moving it up or down to its place. */
static void settle(struct heap *heap, size_t at, struct job *job)
{
    struct job **jobs = heap->jobs;
    for (; at > 0 && jobs[(at - 1) / 2]->id > job->id; at = (at - 1) / 2)
        put(heap, at, jobs[(at - 1) / 2]);
    for (size_t child; (child = 2 * at + 1) < heap->count; at = child) {
        child += child + 1 < heap->count && jobs[child + 1]->id < jobs[child]->id;
        if (jobs[child]->id > job->id)
            break;
        put(heap, at, jobs[child]);
    }
    put(heap, at, job);
}

void heap_add(struct heap *heap, struct job *job)
{
    APPEND(heap->jobs, heap->count) = job;
    settle(heap, heap->count - 1, job);
}

void heap_remove(struct heap *heap, struct job *job)
{
    struct job *last = heap->jobs[--heap->count];
    if (last != job)
        settle(heap, job->heap_at - 1, last);
    job->heap_at = 0;
}
