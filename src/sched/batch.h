/* batch.h - the jobs of a submission that may not all compete for room at once.
 *
 * A submission has a batch if it has dependencies, retries or a limit on its array, or was staged.
 * Its pending jobs wait in the batch until they are admitted to their groups, lowest id first. If a
 * job that it needed to succeed does not, the batch is doomed: its waiting jobs are cancelled. */
#pragma once

#include "sched/state.h"

/* Adds the job to its submission's batch, which is made if need be. */
void batch_join(struct sched *sched, struct job *job, const struct sched_job *told);
/* Does nothing for a job with no batch. It must be in no heap. */
void batch_leave(struct sched *sched, struct job *job);

/* False if no such submission is staged. */
bool batch_publish(struct sched *sched, int64_t id);

/* Call this after any change of a job's state. It puts the job in its group's heap, its batch's, or
 * neither. */
void batch_file_job(struct sched *sched, struct job *job);

/* Admits up to a slice of the jobs that may now start, shared out among their batches. */
void batch_admit(struct sched *sched);
/* The same for up to `limit` jobs of one batch, which may be NULL. */
void batch_admit_from(struct sched *sched, struct batch *batch, size_t limit);

/* Tells batches of the dependencies that have ended, until it finds a job that must be cancelled
 * because of *ret_cause. The caller must end that job. Each step uses up one of *budget. Returns
 * NULL when there is no such job or no budget left. */
struct job *batch_next_doomed(struct sched *sched, size_t *budget, int64_t *ret_cause);
/* Whether that has anything left to do. */
bool batch_has_news(const struct sched *sched);
