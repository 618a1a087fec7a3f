/* jobs.h - the table of unfinished jobs, by id.
 *
 * Ids are mostly consecutive, so the table is a hash of pages of them. It thus grows without ever
 * rehashing every job, and a long range is counted or searched a page at a time. */
#pragma once

#include "sched/state.h"

/* Also gives the job its serial number. */
void jobs_insert(struct sched *sched, struct job *job);
void jobs_remove(struct sched *sched, struct job *job);

/* NULL if it is finished or unknown. Staged jobs are found too. */
struct job *jobs_find(const struct sched *sched, int64_t id);
/* The job with the lowest id in the range, or NULL. */
struct job *jobs_first_in(const struct sched *sched, struct id_range ids);
size_t jobs_count_in(const struct sched *sched, struct id_range ids);

typedef void job_fn(struct sched *sched, struct job *job);
/* `visit` may remove the job that it is given. */
void jobs_each(struct sched *sched, job_fn *visit);

/* Adds (+1) or removes (-1) the job in the counts by state and by owner. */
void jobs_tally(struct sched *sched, const struct job *job, int sign);
