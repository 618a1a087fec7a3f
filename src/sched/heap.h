/* heap.h - jobs by id. */
#pragma once

#include "sched/state.h"

void heap_add(struct heap *heap, struct job *job);
void heap_remove(struct heap *heap, struct job *job);

static inline bool heap_has(const struct heap *heap, const struct job *job)
{
    return job->heap_at && job->heap_at <= heap->count && heap->jobs[job->heap_at - 1] == job;
}
