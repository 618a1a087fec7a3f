/* core.h - the state machine. Only this part changes a job's state, on the advice of the others. */
#pragma once

#include "sched/explain/explain.h"
#include "sched/preempt/preempt.h"
#include "sched/queue/batch.h"

/* lifecycle.c */

/* Joins the job's group, or fails with why its needs can never be met. */
int job_find_group(struct sched *sched, const struct sched_job *given, struct group **ret,
                   struct error *err);
/* These two add a waiting job to that group, and free a job. Neither records anything. */
struct job *job_add(struct sched *sched, const struct sched_job *given, struct group *group);
void job_forget(struct sched *sched, struct job *job);

int job_submit(struct sched *sched, const struct sched_job *given, struct error *err);
void job_restore(struct sched *sched, const struct sched_job *given);
int job_edit(struct sched *sched, struct job *job, const struct sched_job *change,
             struct error *err);
int job_change_rules(struct sched *sched, struct job *job, const struct sched_job *given);
/* Any other event about one job. */
int job_apply(struct sched *sched, struct job *job, const struct sched_event *event,
              struct error *err);

/* The job must be ready, and fit beside `ledger`, which includes all that is booked. */
void job_start(struct sched *sched, struct job *job, const struct ledger *ledger);
/* The same on the node and cards of `place`, whose bookings it takes. */
void job_start_at(struct sched *sched, struct job *job, const struct run *place);
/* These make room for another job. An evicted job is queued again once it has ended. */
void job_evict(struct sched *sched, struct job *job, int64_t for_job);
void job_pause(struct sched *sched, struct job *job, int64_t for_job);
void job_resume(struct sched *sched, struct job *job);

/* These set and record a state: with no reason, with sched_explain()'s, and as the job's last.
 * Those that return something return 0. */
int job_move_to(struct sched *sched, struct job *job, enum job_state state);
void job_announce(struct sched *sched, struct job *job, enum job_state state);
int job_finish(struct sched *sched, struct job *job, enum job_state state,
               const struct reason *reason, const struct outcome *outcome);
/* Cancels a slice of the jobs whose dependencies have failed, then of their dependents. */
void job_cancel_doomed(struct sched *sched);

/* Adds (+1) or removes (-1) a run or a claim in every part that counts it. Its flags and its job's
 * group may change only while it is removed. */
void run_charge(struct sched *sched, const struct run *run, int sign);
void run_close(struct sched *sched, struct job *job);

/* Tells the daemon a running job's time limit. */
void job_announce_limit(struct sched *sched, const struct job *job);

/* bookings.c */

int bookings_apply(struct sched *sched, const struct sched_event *event, struct error *err);
/* Follows any change of the bookings, and any that has begun or ended. It causes no action. */
void bookings_update(struct sched *sched);
/* In a pass: replaces lost room, and gives back time that was cut from limits. */
void bookings_mend(struct sched *sched);
/* For a job that has just started in a booking: keeps it out of the later ones. */
void bookings_cut_limit(struct sched *sched, struct run *run);

/* ending.c */

/* Also gives a failure its reason, if it has none. */
enum job_state outcome_final_state(struct outcome *outcome);
/* Counts the losses in a row, and says whether its rules have it queued again after this one. */
bool job_survives_loss(struct job *job, const struct outcome *outcome);
int job_end_attempt(struct sched *sched, struct job *job, const struct outcome *given);

/* regroup.c */

/* The job takes the place in `group` that group_join() has counted. */
void job_move_to_group(struct sched *sched, struct job *job, struct group *group);
/* Moves it if its traits have changed: whether it may be preempted, whether it is backing off, or
 * the memory that is expected of it. */
void job_regroup(struct sched *sched, struct job *job);
/* These bring up to date one outdated job, and a slice of them. */
void regroup_outdated(struct sched *sched, struct job *job);
void regroup_slice(struct sched *sched);
/* For when quotas have been enabled or disabled. */
void regroup_all(struct sched *sched);
/* These learn what similar jobs will use. The first also books what is in use. */
void regroup_for_memory_use(struct sched *sched, const struct memory_use *use);
void regroup_for_outcome(struct sched *sched, struct job *job, const struct outcome *outcome);

/* claim.c: a claim is room that is promised to a waiting job while its victims leave. A job with a
 * claim is out of its group's heap, and already counts against its quota and limits. */

/* Preempts the victims, and gives the job a claim or, if it is paused, resumes it. Returns true. */
bool claim_carry_out(struct sched *sched, struct preempt_plan *plan);
void claim_restore(struct sched *sched, struct job *job, const struct grant *grant);
/* Does nothing if the job has none. Afterwards the caller must file the job, or free it. */
void claim_drop(struct sched *sched, struct job *job);
/* A group's jobs start in the order submitted. So before `job` starts, it changes places with the
 * group's oldest job that has a claim. Returns the one to start. */
struct job *claim_yield(struct sched *sched, struct job *job);
/* Starts the jobs whose room is clear, and drops the claims that can no longer be met. */
void claim_settle(struct sched *sched);
/* Starts one claim's job in other room, since a victim that is stuck in a driver may never go. The
 * reservations must be up to date. */
bool claim_start_elsewhere(struct sched *sched);
/* When a claim next lapses by time alone; NEVER if none will. */
int64_t claim_next_change(const struct sched *sched);

/* remote.c: jobs for other engines wait here for their dependencies and their array's limit. Once
 * sent they book nothing on this machine, and their states follow the engine's. */

void remote_send_ready(struct sched *sched);
/* An event about a job that has been sent. */
int remote_apply(struct sched *sched, struct job *job, const struct sched_event *event,
                 struct error *err);

/* memo.c: what a restart must not forget. Each part remembers its own records as they change; this
 * file hands them back, and keeps the memo of the plan. */

void memo_recall(struct sched *sched, const struct memo *memo);
/* After a pass: remembers what it and the events before it have changed. */
void memo_save(struct sched *sched);
/* For a job that is being restored: the right by which it got its room, if that still counts. */
enum right memo_right_of(const struct sched *sched, int64_t id);
/* And its run's `cut_ms`. */
int64_t memo_cut_of(const struct sched *sched, int64_t id);

/* pass.c */

/* Does a slice of the work that events have left, and starts what may start. */
void pass_run(struct sched *sched);
/* Starts the job if it is allowed to; but an outdated job is only moved to its right group. Returns
 * whether it did either. */
bool pass_try_start(struct sched *sched, struct job *job);
/* Starts the picked jobs that fit. One that does not fit is not started later, since the script may
 * think otherwise by then. It only gets a reservation against later picks. */
void pass_follow_verdict(struct sched *sched, const struct verdict *verdict);
