/* memory.h - memory that is in use without having been reserved.
 *
 * A job that may use more than it reserved is booked at what it does use. Until that has stopped
 * growing, it is booked at what jobs like it have used, and it starts only where that much is free.
 * What outsiders use is booked too. */
#pragma once

#include "sched/state.h"

/* As a job is added, and removed. */
void memory_join(struct sched *sched, struct job *job, const struct sched_job *told);
void memory_leave(struct sched *sched, struct job *job);

/* For its standing. */
int64_t memory_expected_of(const struct job *job);

/* Moves an outdated job to the group for what is now expected of it; or a slice of all such jobs.
 */
void memory_update_job(struct sched *sched, struct job *job);
void memory_update_jobs(struct sched *sched);

void memory_note_use(struct sched *sched, const struct memory_use *use);
void memory_note_end(struct sched *sched, struct job *job, const struct outcome *outcome);

/* Into `booked`, which has just been made. */
void memory_book_outside(struct sched *sched);
