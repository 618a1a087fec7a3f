/* The wait before an evicted job may borrow again. */
#include "sched/preempt/preempt.h"

/* The wait doubles up to this; beyond it, idle cards would cost more than one more restart. */
#define BACKOFF_MAX_MS HOUR_MS

struct preempt_state {
    int64_t *backing_off; /* ids of jobs, some of which may have ended */
    size_t n_backing_off;
};

struct preempt_state *preempt_new(void)
{
    return xcalloc(1, sizeof(struct preempt_state));
}

void preempt_free(struct sched *sched)
{
    free(sched->preempt->backing_off);
    free(sched->preempt);
}

void backoff_begin(struct sched *sched, struct job *job, int64_t since)
{
    int64_t span = sched->settings.preemption.backoff_ms;
    for (int i = 1; i < job->evictions && span && span < BACKOFF_MAX_MS; i++)
        span = MIN(2 * span, BACKOFF_MAX_MS);
    if (since + span <= sched->now)
        return;
    if (!job->backoff_until)
        APPEND(sched->preempt->backing_off, sched->preempt->n_backing_off) = job->id;
    job->backoff_until = since + span;
}

void backoff_expire(struct sched *sched, job_fn *expired)
{
    size_t kept = 0;
    for (size_t i = 0; i < sched->preempt->n_backing_off; i++) {
        struct job *job = jobs_find(sched, sched->preempt->backing_off[i]);
        if (job && !job->run && (job->backoff_until > sched->now || job->claim)) {
            sched->preempt->backing_off[kept++] = job->id;
        } else if (job) {
            job->backoff_until = 0;
            expired(sched, job);
        }
    }
    sched->preempt->n_backing_off = kept;
}

int64_t backoff_next_change(const struct sched *sched)
{
    int64_t next = NEVER;
    for (size_t i = 0; i < sched->preempt->n_backing_off; i++) {
        const struct job *job = jobs_find(sched, sched->preempt->backing_off[i]);
        if (job && job->backoff_until > sched->now)
            next = MIN(next, job->backoff_until);
    }
    return next;
}
