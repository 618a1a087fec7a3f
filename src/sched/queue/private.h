/* private.h - for the files of queue/ alone. */
#pragma once

#include "sched/queue/queue.h"

/* The run times of one user's jobs of one size. Another digest for the same slot replaces it. */
struct history_slot {
    uint64_t digest;
    struct runtime_average record;
};

enum { HISTORY_SLOTS = 4096 };

/* The users who have jobs waiting in one project. */
struct competitors {
    int count;
    double shares; /* the sum of their dominant shares */
};

static inline struct queue_state *own(struct sched *sched)
{
    return (struct queue_state *)sched->queue;
}

/* The job with the lowest id in the range, or NULL. */
struct job *jobs_first_in(const struct sched *sched, struct id_range ids);
size_t jobs_count_in(const struct sched *sched, struct id_range ids);

void heap_add(struct heap *heap, struct job *job);
void heap_remove(struct heap *heap, struct job *job);

void lane_join(struct sched *sched, struct group *group);
void lane_leave(struct sched *sched, struct group *group);

/* The group's rank and demand must not change while it is in the tree. */
void tree_insert(struct sched *sched, struct group *group);
void tree_remove(struct sched *sched, struct group *group);

/* A job's rank among its owner's, seniority aside. It does not change with time. */
struct rank order_rank(const struct sched *sched, const struct job *job);
/* The run time by which the group's jobs rank. With no history it is their time limit. */
int64_t estimate_length(const struct sched *sched, const struct group *group);

void limit_bind(struct sched *sched);
