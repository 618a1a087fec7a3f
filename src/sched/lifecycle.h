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

/* The job must be ready, and fit beside `ledger`, which holds at least all that is booked. */
void job_start(struct sched *sched, struct job *job, const struct ledger *ledger);

/* An event about one job that exists. */
int job_apply(struct sched *sched, struct job *job, const struct sched_event *event,
              struct error *err);
