/* run.h - booking what a job holds, wherever that is counted. */
#pragma once

#include "sched/state.h"

/* It holds nothing until it is placed and charged. */
struct run *run_open(struct sched *sched, struct job *job, int64_t started_at);
void run_close(struct sched *sched, struct job *job);

/* Adds (+1) or removes (-1) it. Its flags and its job's group may change only in between. */
void run_charge(struct sched *sched, const struct run *run, int sign);

void run_free(struct run *run);

/* By its time limit; NEVER if it has none, or is paused. */
int64_t run_deadline(const struct run *run);
