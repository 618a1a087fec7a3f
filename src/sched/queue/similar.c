/* Sets of similar jobs, and the memory that each is expected to use. */
#include <utlist.h>

#include "model/advice.h"
#include "sched/queue/private.h"

/* A change of less than 1/8 is not worth moving all the jobs to other groups. */
enum { EXPECTATION_PART = 8 };

void similar_join(struct sched *sched, struct job *job, const struct sched_job *given)
{
    if (!given->likeness)
        return;
    job->similar = map_find_id(&own(sched)->similar, given->likeness);
    if (!job->similar) {
        job->similar = xmalloc(sizeof *job->similar);
        *job->similar = (struct similar_jobs){ .likeness = given->likeness,
                                               .expected_mem = given->expected_mem };
        map_add(&own(sched)->similar, job->similar, &job->similar->likeness,
                sizeof given->likeness);
    }
    job->similar_version = job->similar->version;
    job->similar->n_jobs++;
    DL_APPEND2(job->similar->jobs, job, similar_prev, similar_next);
}

void similar_leave(struct sched *sched, struct job *job)
{
    struct similar_jobs *similar = TAKE(job->similar);
    if (!similar)
        return;
    if (similar->next_to_update == job)
        similar->next_to_update = job->similar_next;
    DL_DELETE2(similar->jobs, job, similar_prev, similar_next);
    if (--similar->n_jobs)
        return;
    map_remove(&own(sched)->similar, similar);
    free(similar);
}

int64_t similar_expected_mem(const struct job *job)
{
    return job->similar ? memory_beyond_reserved(job, job->similar->expected_mem) : 0;
}

/* In a long sweep of uneven jobs the expectation falls only so often, to bound the moving. */
int64_t similar_note_end(struct similar_jobs *similar, const struct outcome *outcome)
{
    enum { MOVED_FOR_EACH_END = 16 };
    int64_t bytes = advice_expected_mem(similar->expected_mem, outcome);
    bool may_fall = ++similar->n_ended * MOVED_FOR_EACH_END >= similar->n_jobs;
    return may_fall ? bytes : MAX(bytes, similar->expected_mem);
}

bool similar_expect(struct sched *sched, struct similar_jobs *similar, int64_t bytes)
{
    if (llabs(bytes - similar->expected_mem) <= similar->expected_mem / EXPECTATION_PART)
        return false;
    if (!similar->next_to_update)
        fifo_push(&own(sched)->changed_similar, similar->likeness);
    similar->expected_mem = bytes;
    similar->version++;
    similar->n_ended = 0;
    similar->next_to_update = similar->jobs;
    return true;
}

void similar_mark_updated(struct job *job)
{
    job->similar_version = job->similar ? job->similar->version : 0;
}

void similar_sweep(struct sched *sched, job_fn *visit, size_t *budget)
{
    while (*budget && fifo_count(&own(sched)->changed_similar)) {
        struct similar_jobs *similar =
            map_find_id(&own(sched)->similar, fifo_pop(&own(sched)->changed_similar));
        for (; similar && similar->next_to_update && *budget; --*budget) {
            struct job *job = similar->next_to_update;
            similar->next_to_update = job->similar_next;
            visit(sched, job);
        }
        if (similar && similar->next_to_update)
            fifo_push(&own(sched)->changed_similar, similar->likeness);
    }
}
