/* lifecycle.h - every change of a job's state. */
#pragma once

#include "sched/state.h"

/* Finds the group, or fails with why its needs can never be met. */
int job_find_group(struct sched *sched, const struct sched_job *told, struct group **ret,
                   struct error *err);
/* Adds a waiting job to that group, and emits nothing. */
struct job *job_add(struct sched *sched, const struct sched_job *told, struct group *group);
/* Frees a job, and emits nothing. */
void job_forget(struct sched *sched, struct job *job);

int job_submit(struct sched *sched, const struct sched_job *told, struct error *err);
void job_restore(struct sched *sched, const struct sched_job *told);
int job_edit(struct sched *sched, struct job *job, const struct sched_job *told, struct error *err);
/* Moves it to another group if its standing has changed: by projects that have come into force or
 * gone out of it, by backing off, or by the memory that is expected of it. */
void job_regroup(struct sched *sched, struct job *job);

/* The job must be ready, and fit beside `ledger`, which holds at least all that is booked. */
void job_start(struct sched *sched, struct job *job, const struct ledger *ledger);

/* The same on the node and cards of `place`, whose bookings it takes. */
void job_start_at(struct sched *sched, struct job *job, const struct run *place);

/* For a running job, to make room for another. An evicted one is queued again once it has ended. */
void job_evict(struct sched *sched, struct job *job, int64_t for_job);
void job_pause(struct sched *sched, struct job *job, int64_t for_job);
void job_resume(struct sched *sched, struct job *job);

/* An event about one job that exists. */
int job_apply(struct sched *sched, struct job *job, const struct sched_event *event,
              struct error *err);

/* For a job that has been sent to its engine. */
void job_announce(struct sched *sched, struct job *job, enum job_state state);

/* Cancels a slice of the jobs whose dependencies have failed, then of their dependents, and so on.
 */
void job_cancel_doomed(struct sched *sched);

/* The plain changes. Those that return something return 0. */
int job_move_to(struct sched *sched, struct job *job, enum job_state state);
int job_finish(struct sched *sched, struct job *job, enum job_state state,
               const struct reason *reason, const struct outcome *outcome);
void job_move_to_group(struct sched *sched, struct job *job, struct group *group);

/* ending.c: for an attempt here, and for one on an engine. */
int job_end_attempt(struct sched *sched, struct job *job, const struct outcome *told);
int job_end_away(struct sched *sched, struct job *job, const struct outcome *told);
