/* batch.h - the jobs of a submission that may not all compete for room at once.
 *
 * A submission has a batch if it has dependencies, retries or a limit on its array, or was staged.
 * Its pending jobs wait in the batch until they are admitted to their groups, lowest id first. If a
 * job that it needed to succeed does not, the batch is doomed: its waiting jobs are cancelled. */
#pragma once

#include "sched/queue/queue.h"

struct batch {
    struct map_entry entry;
    int64_t id, last_id;
    size_t n_jobs, n_admitted;
    int64_t max_running;
    int retries;
    struct heap waiting;
    struct dependency *dependencies;
    size_t n_unmet; /* of those */
    bool has_awaited;
    bool fresh; /* what it awaits has been worked out since the last pass */
    bool to_recheck;
    int64_t admitting_since; /* NEVER unless it has more to admit than a pass has taken */
    /* While `cause` is not 0, its waiting jobs up to that serial number are being cancelled. */
    struct doom {
        int64_t cause, next_id;
        uint64_t serial;
    } doom;
    /* NULL unless it is staged. Its jobs are then counted here, and it is in a list. */
    struct {
        size_t counts[JOB_STATE_COUNT];
    } * staged;
    struct batch *prev, *next;
};

static inline bool job_is_staged(const struct job *job)
{
    return job->batch && job->batch->staged;
}

/* Whether its jobs wait for something other than room before they are admitted. */
static inline bool batch_holds_back(const struct batch *batch)
{
    return batch->has_awaited || batch->max_running;
}

/* Adds the job to its submission's batch, which is made if need be. */
void batch_join(struct sched *sched, struct job *job, const struct sched_job *given);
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
/* If its batch is only partly admitted, admits one more, so that no later job overtakes that. */
void batch_note_start(struct sched *sched, const struct job *job);

/* Tells batches of the dependencies that have ended, until it finds a job that must be cancelled
 * because of *ret_cause. The caller must end that job. Each step uses up one of *budget. Returns
 * NULL when there is no such job or no budget left. */
struct job *batch_next_doomed(struct sched *sched, size_t *budget, int64_t *ret_cause);
/* Whether that has anything left to do. */
bool batch_has_backlog(const struct sched *sched);

/* depend.c */

/* Makes the batch wait for the jobs in `rules` that are unfinished now and older than itself, in
 * place of those that it waited for. Staged jobs are left out. */
void depend_await(struct sched *sched, struct batch *batch, const struct rules *rules);
void depend_forget(struct batch *batch);
/* For a job in its final state. It only queues the notices that follow. */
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
