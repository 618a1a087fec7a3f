/* lifecycle.h - every change of a job's state. */
#pragma once

#include "sched/state.h"

int job_submit(struct sched *sched, const struct sched_job *told, struct error *err);
void job_restore(struct sched *sched, const struct sched_job *told);

/* The job must be ready, and fit. */
void job_start(struct sched *sched, struct job *job, int64_t now);

/* An event about one job that exists. */
int job_apply(struct sched *sched, struct job *job, const struct sched_event *event, int64_t now,
              struct error *err);

/* Frees it, and emits nothing. */
void job_forget(struct sched *sched, struct job *job);
