/* claim.h - room that is promised to a waiting job while those who held it leave.
 *
 * A job with a claim is out of its group's heap, and counts against its quota and limits. */
#pragma once

#include "sched/state.h"

/* Takes the bookings of `place`. The job must be ready. */
void claim_make(struct sched *sched, struct job *job, struct run *place, enum right right);
void claim_restore(struct sched *sched, struct job *job, const struct grant *grant);

/* Does nothing if the job has none. Afterwards the caller must file the job, or free it. */
void claim_drop(struct sched *sched, struct job *job);

/* Like jobs start in the order submitted. So before `job` starts, it changes places with the oldest
 * of them that has a claim, and that one is returned. */
struct job *claim_yield(struct sched *sched, struct job *job);

/* Starts the jobs whose room is clear, and drops the claims that no longer hold. */
void claim_settle(struct sched *sched);

/* Turns what is booked now into what will be, once the leaving have left and the claims are met. */
void claim_project(const struct sched *sched, struct ledger *ledger);
/* The same, of a new copy of all that is booked. */
void claim_later_ledger(const struct sched *sched, struct ledger *ret);

/* When a claim next lapses by time alone; NEVER if none will. */
int64_t claim_next_change(const struct sched *sched);
