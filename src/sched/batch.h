/* batch.h - dependencies, and the limit on how many of an array run at once. */
#pragma once

#include "sched/state.h"

/* Does nothing for a job with no rules. */
void batch_join(struct sched *sched, struct job *job, const struct sched_job *told);
/* The job must be in no heap. */
void batch_leave(struct sched *sched, struct job *job);

/* After any change of a job's state: puts it in its group's heap, its batch's, or neither. */
void batch_file_job(struct sched *sched, struct job *job);

/* Before a pass: moves to their groups the jobs whose rules now let them start. */
void batch_admit(struct sched *sched);

/* The ids of a batch's jobs lie in this range, and `cause` has ended badly. */
struct doom {
    struct id_range ids;
    int64_t cause;
};

struct dooms {
    struct doom *items;
    size_t count;
};

/* Tells the batches that await the job of its end, and appends those that can now never start. */
void batch_announce_end(struct sched *sched, struct job *job, struct dooms *out);
