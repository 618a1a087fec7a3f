#include <utlist.h>

#include "sched/queue/batch.h"
#include "sched/queue/private.h"

/* Has the next pass see whether it can admit a job. */
static void recheck(struct sched *sched, struct batch *batch)
{
    if (!batch->to_recheck)
        fifo_push(&own(sched)->to_recheck, batch->id);
    batch->to_recheck = true;
}

/* Dooms its jobs up to this serial number, which leaves out those that were retried since. */
static void doom(struct sched *sched, struct batch *batch, int64_t cause, uint64_t serial)
{
    if (!batch->doom.cause && !batch->staged)
        fifo_push(&own(sched)->doomed, batch->id);
    if (!batch->doom.cause || serial > batch->doom.serial)
        batch->doom = (struct doom){ batch->doom.cause ?: cause, batch->id, serial };
}

void batch_join(struct sched *sched, struct job *job, const struct sched_job *given)
{
    static const struct rules no_rules;
    const struct rules *rules = given->rules ?: &no_rules;
    struct batch *batch = map_find_id(&own(sched)->batches, given->submission);
    if (!batch) {
        batch = xmalloc(sizeof *batch);
        *batch = (struct batch){ .id = given->submission,
                                 .max_running = rules->max_running,
                                 .retries = rules->retries,
                                 .admitting_since = NEVER };
        map_add(&own(sched)->batches, batch, &batch->id, sizeof batch->id);
        if (given->staged) {
            batch->staged = xcalloc(1, sizeof *batch->staged);
            DL_APPEND(own(sched)->staged, batch);
        }
    }
    assert(given->staged == (batch->staged != NULL));
    batch->last_id = MAX(batch->last_id, job->id);
    /* Jobs that it awaited may have been retried along with this one. */
    if (!batch->n_jobs || (given->retried && !batch->fresh)) {
        depend_await(sched, batch, rules);
        batch->fresh = true;
    }
    if (given->doomed_by) {
        doom(sched, batch, given->doomed_by, 0);
        job->doomed = job_state_is_waiting(job->state) && !job->sent;
    }
    batch->n_jobs++;
    job->batch = batch;
}

static void unstage(struct sched *sched, struct batch *batch)
{
    for (size_t state = 0; state < JOB_STATE_COUNT; state++)
        own(sched)->counts[state] += batch->staged->counts[state];
    DL_DELETE(own(sched)->staged, batch);
    free(TAKE(batch->staged));
}

void batch_leave(struct sched *sched, struct job *job)
{
    assert(!job->heap_at);
    struct batch *batch = TAKE(job->batch);
    if (!batch || --batch->n_jobs)
        return;
    assert(!batch->n_admitted && !batch->waiting.count);
    if (batch->staged)
        unstage(sched, batch);
    depend_forget(batch);
    map_remove(&own(sched)->batches, batch);
    free(batch->waiting.jobs);
    free(batch);
}

bool batch_publish(struct sched *sched, int64_t id)
{
    struct batch *batch = map_find_id(&own(sched)->batches, id);
    if (!batch || !batch->staged)
        return false;
    unstage(sched, batch);
    if (batch->doom.cause) {
        batch->doom.serial =
            own(sched)->serial; /* also the jobs that were staged after the failure */
        fifo_push(&own(sched)->doomed, id);
    }
    recheck(sched, batch);
    return true;
}

static void set_admitted(struct job *job, bool admitted)
{
    job->batch->n_admitted = job->batch->n_admitted - job->admitted + admitted;
    job->admitted = admitted;
}

void batch_file_job(struct sched *sched, struct job *job)
{
    struct batch *batch = job->batch;
    bool eligible = job->state == JOB_PENDING && !job->client_away && !job->sent;
    if (batch) {
        if (heap_has(&batch->waiting, job))
            heap_remove(&batch->waiting, job);
        set_admitted(job, job->state == JOB_RUNNING || job->state == JOB_PAUSED || job->claim ||
                              (job->sent && !job_state_is_final(job->state)) ||
                              (job->admitted && eligible));
        recheck(sched, batch);
    }
    group_set_ready(sched, job, eligible && !job->claim && (!batch || job->admitted));
    if (batch && eligible && !job->admitted)
        heap_add(&batch->waiting, job);
}

static bool can_admit(const struct batch *batch)
{
    return batch->waiting.count && !batch->n_unmet && !batch->staged && !batch->doom.cause &&
           (!batch->max_running || (int64_t)batch->n_admitted < batch->max_running);
}

void batch_admit_from(struct sched *sched, struct batch *batch, size_t limit)
{
    if (!batch)
        return;
    batch->admitting_since = MIN(batch->admitting_since, sched->now);
    for (; limit && can_admit(batch); limit--) {
        struct job *job = batch->waiting.jobs[0];
        heap_remove(&batch->waiting, job);
        set_admitted(job, true);
        if (batch_holds_back(batch) && !job->was_ready) { /* so far it has not waited for room */
            job->ready_since = MAX(job->ready_since, batch->admitting_since);
            emit(sched, (struct action){ ACTION_READY, job->id, .time = job->ready_since });
        }
        job->was_ready = false;
        group_set_ready(sched, job, true);
    }
    if (can_admit(batch))
        recheck(sched, batch);
    else
        batch->admitting_since = NEVER;
}

void batch_admit(struct sched *sched)
{
    size_t count = MIN(fifo_count(&own(sched)->to_recheck), SLICE_JOBS);
    for (size_t budget = SLICE_JOBS; count; count--) {
        struct batch *batch = map_find_id(&own(sched)->batches, fifo_pop(&own(sched)->to_recheck));
        if (!batch)
            continue;
        size_t before = batch->n_admitted;
        batch->to_recheck = batch->fresh = false;
        batch_admit_from(sched, batch, budget / count);
        budget -= batch->n_admitted - before;
    }
}

/* Looks at one more id of the first doomed batch. */
static struct job *step_through_doomed(struct sched *sched, int64_t *ret_cause)
{
    struct batch *batch = map_find_id(&own(sched)->batches, fifo_first(&own(sched)->doomed));
    if (!batch || !batch->doom.cause || batch->staged) {
        fifo_pop(&own(sched)->doomed);
        return NULL;
    }
    struct doom doomed = batch->doom;
    if (++batch->doom.next_id > batch->last_id) {
        fifo_pop(&own(sched)->doomed);
        batch->doom = (struct doom){ 0 };
        recheck(sched, batch);
    }
    struct job *job = jobs_find(sched, doomed.next_id);
    *ret_cause = doomed.cause;
    if (!job || job->batch != batch || job->run || job->sent)
        return NULL;
    return job->doomed || job->serial <= doomed.serial ? job : NULL;
}

struct job *batch_next_doomed(struct sched *sched, size_t *budget, int64_t *ret_cause)
{
    struct job *job = NULL;
    for (struct notice notice; *budget && !job; --*budget) {
        if (!depend_take_notice(sched, &notice)) {
            if (!fifo_count(&own(sched)->doomed))
                break;
            job = step_through_doomed(sched, ret_cause);
        } else if (notice.failed) {
            doom(sched, notice.batch, notice.failed, notice.serial);
        } else {
            recheck(sched, notice.batch);
        }
    }
    /* A large batch goes to the back, so that it does not hold up the others. */
    if (!*budget && !job && fifo_count(&own(sched)->doomed))
        fifo_push(&own(sched)->doomed, fifo_pop(&own(sched)->doomed));
    return job;
}

bool batch_has_backlog(const struct sched *sched)
{
    return sched->queue->notices || fifo_count(&sched->queue->doomed);
}

void batch_note_start(struct sched *sched, const struct job *job)
{
    if (job->batch && job->batch->admitting_since != NEVER)
        batch_admit_from(sched, job->batch, 1);
}
