/* calendar.h - room that is kept for the future, and which job may start in spite of it.
 *
 * Small jobs would overtake a large one for ever, so a job that has waited long enough gets a
 * reservation. Others may start only if they end before it is due, or fit beside it (backfill). */
#pragma once

#include "sched/queue/queue.h"

struct reservation {
    int64_t id;
    struct contender holder;
    size_t node;
    int64_t at;           /* when time limits make the room; NEVER if they do not */
    struct ledger future; /* the bookings at that moment, with the job among them */
    size_t lack;          /* the resource that it is for; cards come after the last */
};

enum { RESERVATIONS_MAX = 16 };

/* A reservation behind jobs with no time limit could idle the machine for ever, so such
 * reservations lapse for a while. Each resource has its own timer. */
struct lapse_timer {
    int64_t since; /* room has been kept since then; NEVER if none is */
    int64_t lapsed_until;
    int doublings;
    bool wanted; /* by some job, in the plan that is being made */
};

struct calendar_state {
    struct reservation reservations[RESERVATIONS_MAX]; /* each binds those after it */
    size_t n_reservations;
    struct lapse_timer lapse_timers[VECTOR_MAX];
};

/* reserve.c */

struct calendar_state *calendar_new(void);
void calendar_free(struct sched *sched);
/* Forgets all reservations and timers, for when the machine changes. */
void calendar_reset(struct sched *sched);

/* Chooses who has reservations now, by the built-in order. */
void reserve_plan(struct sched *sched);
/* For a policy script's order instead: clear, add the jobs in order, then finish. */
void reserve_clear(struct sched *sched);
void reserve_clear_for_plan(struct sched *sched);
void reserve_for(struct sched *sched, struct job *job);
void reserve_finish(struct sched *sched);
/* Books a new run in each reservation that it will overlap. */
void reserve_note_start(struct sched *sched, const struct run *run);

/* Returns when time limits make room for the group, and sets `future`, which must be initialised,
 * to what is booked then. If they never do, it returns NEVER, and `future` is as if jobs ended in
 * the order in which they started. */
int64_t reserve_project(const struct sched *sched, const struct group *group,
                        struct ledger *future);
/* How many reservations, from the first, the group's next job has to respect. */
size_t reserve_binding(const struct sched *sched, const struct group *group, enum tier tier);
/* Initialises *ret to what a job with this time limit (NEVER for none) must fit beside, given the
 * first `count` reservations. */
void reserve_only_ledger(const struct sched *sched, size_t count, int64_t limit,
                         struct ledger *ret);
/* The same, and also the room that is kept for claims and for paused jobs. */
void reserve_ledger(const struct sched *sched, size_t count, int64_t limit, enum tier tier,
                    struct ledger *ret);

/* NULL if the job has none. */
const struct reservation *reserve_find(const struct sched *sched, int64_t id);
/* Until when nothing is reserved of what the group lacks on the node. It may be in the past. */
int64_t reserve_lapsed_until(const struct sched *sched, const struct group *group, size_t node);
/* When a reservation next lapses or comes back; NEVER if none will. */
int64_t reserve_next_change(const struct sched *sched);

/* pause.c: a paused job has given up its CPUs and keeps all else. */

/* The first paused job that has room to resume, or NULL. */
struct job *pause_next_to_resume(const struct sched *sched);
/* Books the CPUs that paused jobs wait for, which new borrowers must leave to them. */
void pause_book_awaited(const struct sched *sched, struct ledger *ledger);
/* The id of a paused job for which CPUs are kept now; 0 if there is none. */
int64_t pause_find_awaiting(const struct sched *sched);
/* When that next changes by time alone; NEVER if it will not. */
int64_t pause_next_change(const struct sched *sched);

/* select.c */

/* The first job in the built-in order that may start now in that tier, or NULL. The order, the
 * limits and the reservations must have been planned. */
struct job *select_next(const struct sched *sched, enum tier tier);
/* Whether the group's next job may start now in that tier. If so, and if `ret` is not NULL, that is
 * initialised to what the job must be placed beside. */
bool select_allows(const struct sched *sched, const struct group *group, enum tier tier,
                   struct ledger *ret);
/* The same in the first tier that allows it. */
bool select_allows_any(const struct sched *sched, const struct group *group, struct ledger *ret);
