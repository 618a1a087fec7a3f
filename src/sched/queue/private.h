/* private.h - for the files of queue/ alone. */
#pragma once

#include "sched/queue/queue.h"

/* The users who have jobs waiting in one project. */
struct competitors {
    int count;
    double shares; /* the sum of their dominant shares */
};

static inline struct queue_state *own(struct sched *sched)
{
    return (struct queue_state *)sched->queue;
}

/* The job with the lowest id in the range, or the highest; or NULL. */
struct job *jobs_first_in(const struct sched *sched, struct id_range ids);
struct job *jobs_last_in(const struct sched *sched, struct id_range ids);
size_t jobs_count_in(const struct sched *sched, struct id_range ids);

void heap_add(struct heap *heap, struct job *job);
void heap_remove(struct heap *heap, struct job *job);

void lane_join(struct sched *sched, struct group *group);
void lane_leave(struct sched *sched, struct group *group);

/* The group's rank and demand must not change while it is in the tree. */
void tree_insert(struct sched *sched, struct group *group);
void tree_remove(struct sched *sched, struct group *group);

struct user *user_find(struct sched *sched, int64_t id);
/* Its largest part of any one resource, for amounts of the resources and of cards. */
double dominant_share(const struct sched *sched, const int64_t *amounts, int64_t card_fractions);

/* These give a new group its kind and its estimate, and free all kinds. */
void history_join(struct sched *sched, struct group *group);
void history_free(struct sched *sched);
/* With no time limit a job's length rests on history alone, so that needs a few runs first. */
bool history_can_rank(const struct group *group);
/* The user's part of the machine lately, by runs that are over. */
double history_recent_share(const struct sched *sched, const struct user *user);
/* Adds to that a use outside tessel that is over. */
void history_note_outside(struct sched *sched, const struct outside_stretch *use);

void limit_bind(struct sched *sched);
