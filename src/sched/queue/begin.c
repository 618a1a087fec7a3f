/* Jobs that may not start before some time. They wait in one heap, and age only from then. */
#include "sched/queue/batch.h"
#include "sched/queue/private.h"

static void begin_at(struct job *job, int64_t at)
{
    if (!job->deferred) {
        job->submitted_at = MAX(job->submitted_at, at);
        job->ready_since = MAX(job->ready_since, at);
    }
    job->begin_at = 0;
    job->deferred = false;
}

void begin_set(struct sched *sched, struct job *job, int64_t at)
{
    if (heap_has(&own(sched)->early, job))
        heap_remove(&own(sched)->early, job);
    if (at > sched->now && job_state_is_waiting(job->state) && !job->sent)
        job->begin_at = at;
    else
        begin_at(job, MIN(at, sched->now));
}

void begin_release(struct sched *sched)
{
    for (size_t i = 0; i < SLICE_JOBS && begin_next_change(sched) <= sched->now; i++) {
        struct job *job = own(sched)->early.jobs[0];
        begin_set(sched, job, job->begin_at);
        batch_file_job(sched, job);
        if (!job_is_staged(job) && !(job->batch && batch_holds_back(job->batch)))
            emit(sched, (struct action){ ACTION_READY, job->id, .time = job->ready_since });
    }
}

int64_t begin_next_change(const struct sched *sched)
{
    return sched->queue->early.count ? sched->queue->early.jobs[0]->begin_at : NEVER;
}
