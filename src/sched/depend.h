/* depend.h - which jobs each batch waits for, at a cost that follows the sum of their numbers.
 *
 * An awaited range of ids is cut into aligned pieces whose sizes are powers of two, a few dozen at
 * most. Each piece is a "barrier" that counts its unfinished jobs, and all the batches that await
 * the same piece share it. A job's end thus touches one barrier of each size, however many batches
 * wait. They are told only when the count reaches zero or, if they need success, when a job fails.
 */
#pragma once

#include "sched/state.h"

/* Makes the batch wait for the jobs in `rules` that are unfinished now and older than itself, in
 * place of those that it waited for. Staged jobs are left out. */
void depend_await(struct sched *sched, struct batch *batch, const struct rules *rules);
/* For a batch that is about to be freed. */
void depend_forget(struct batch *batch);

/* For a job in its final state. Only queues the notices that follow. */
void depend_note_end(struct sched *sched, const struct job *job);

/* One of the batch's dependencies is over. */
struct notice {
    struct batch *batch;
    int64_t failed;  /* the job that it needed to succeed; 0 if the dependency is met */
    uint64_t serial; /* the latest job's, at the time */
};

/* Takes the oldest, which no longer counts in the batch's `n_unmet`. False if none is left. */
bool depend_take_notice(struct sched *sched, struct notice *ret);

/* How many jobs the batch still waits for. */
size_t depend_count(const struct batch *batch);

/* Goes through those jobs. It starts as { batch->dependencies }. */
struct awaited_cursor {
    const struct dependency *dependency;
    int64_t next_id;
};

/* NULL after the last. */
const struct job *depend_next(const struct sched *sched, struct awaited_cursor *cursor);
