/* reserve.h - room that is kept for jobs which smaller ones would otherwise pass for ever. */
#pragma once

#include "sched/state.h"

/* When time limits make room for a group, and what would be booked then. NEVER if they do not: then
 * `future`, which must be initialised, is as if jobs ended in the order in which they started. */
int64_t reserve_project(const struct sched *sched, const struct group *group,
                        struct ledger *future);

/* Chooses who holds reservations now, by the built-in order. */
void reserve_plan(struct sched *sched);

/* For a policy script's order instead: clear, add jobs in order, then finish. */
void reserve_clear(struct sched *sched);
void reserve_for(struct sched *sched, struct job *job);
void reserve_finish(struct sched *sched);

/* How many reservations, from the first, the group's next job has to respect. */
size_t reserve_binding(const struct sched *sched, const struct group *group, enum tier tier);

/* Whether a job with this time limit (NEVER: none) would still be there when the room is due. */
bool reserve_overlaps(const struct sched *sched, const struct reservation *reservation,
                      int64_t limit);

/* What such a job must fit beside, given the first `count` reservations. Initialises *ret. */
void reserve_only_ledger(const struct sched *sched, size_t count, int64_t limit,
                         struct ledger *ret);
/* The same with all else that is kept from it: for claims, and for paused jobs. */
void reserve_ledger(const struct sched *sched, size_t count, int64_t limit, enum tier tier,
                    struct ledger *ret);

void reserve_note_start(struct sched *sched, const struct run *run);

/* NULL if the job holds none. */
const struct reservation *reserve_find(const struct sched *sched, int64_t id);

/* Until when none is made for what the group lacks on the node; in the past if they are. */
int64_t reserve_lapsed_until(const struct sched *sched, const struct group *group, size_t node);

/* When a reservation next lapses or comes back; NEVER if none will. */
int64_t reserve_next_change(const struct sched *sched);
