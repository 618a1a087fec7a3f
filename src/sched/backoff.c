#include "sched/backoff.h"

#include "base/units.h"
#include "sched/jobs.h"
#include "sched/lifecycle.h"

/* The wait doubles up to this; beyond it, idle cards would cost more than one more restart. */
#define BACKOFF_MAX_MS HOUR_MS

void backoff_begin(struct sched *sched, struct job *job, int64_t since)
{
    int64_t span = sched->settings.preemption.backoff_ms;
    for (int i = 1; i < job->evictions && span && span < BACKOFF_MAX_MS; i++)
        span = MIN(2 * span, BACKOFF_MAX_MS);
    if (since + span <= sched->now)
        return;
    if (!job->backoff_until)
        APPEND(sched->backing_off, sched->n_backing_off) = job->id;
    job->backoff_until = since + span;
}

void backoff_expire(struct sched *sched)
{
    size_t kept = 0;
    for (size_t i = 0; i < sched->n_backing_off; i++) {
        struct job *job = jobs_find(sched, sched->backing_off[i]);
        if (job && !job->run && (job->backoff_until > sched->now || job->claim)) {
            sched->backing_off[kept++] = job->id;
        } else if (job) {
            job->backoff_until = 0;
            job_regroup(sched, job);
        }
    }
    sched->n_backing_off = kept;
}

int64_t backoff_next_change(const struct sched *sched)
{
    int64_t next = NEVER;
    for (size_t i = 0; i < sched->n_backing_off; i++) {
        const struct job *job = jobs_find(sched, sched->backing_off[i]);
        if (job && job->backoff_until > sched->now)
            next = MIN(next, job->backoff_until);
    }
    return next;
}
