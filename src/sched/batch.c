#include "sched/batch.h"

#include "sched/group.h"
#include "sched/heap.h"

static bool is_awaited(const struct job *job, const struct batch *batch, bool any_end)
{
    /* A new batch has no edges to look for, and a job may have many. */
    for (const struct edge *edge = batch->n_jobs ? job->edges : NULL; edge; edge = edge->next)
        if (edge->batch == batch && edge->any_end == any_end)
            return true;
    return false;
}

static void await_jobs(struct sched *sched, struct batch *batch, const struct selector *ids,
                       bool any_end)
{
    for (size_t i = 0; i < ids->n_ranges; i++) {
        for (int64_t id = ids->ranges[i].first; id <= MIN(ids->ranges[i].last, batch->id - 1);
             id++) {
            struct job *job = map_find_id(&sched->jobs, id);
            if (!job || is_awaited(job, batch, any_end))
                continue;
            job->edges = xmemdup(&(struct edge){ batch, any_end, job->edges }, sizeof(struct edge));
            APPEND(batch->awaited, batch->n_awaited) = id;
            batch->n_unmet++;
        }
    }
}

void batch_join(struct sched *sched, struct job *job, const struct sched_job *told)
{
    if (!told->rules || !rules_are_set(told->rules) || told->doomed_by)
        return;
    struct batch *batch = map_find_id(&sched->batches, told->submission);
    if (!batch) {
        batch = xcalloc(1, sizeof *batch);
        batch->id = told->submission;
        batch->max_running = told->rules->max_running;
        batch->retries = told->rules->retries;
        map_add(&sched->batches, batch, &batch->id, sizeof batch->id);
    }
    /* Jobs that it awaited may have been retried along with this one. */
    if (!batch->n_jobs || (told->retried && !batch->fresh)) {
        await_jobs(sched, batch, &told->rules->after, false);
        await_jobs(sched, batch, &told->rules->after_any, true);
        batch->fresh = true;
    }
    batch->last_id = MAX(batch->last_id, job->id);
    batch->n_jobs++;
    job->batch = batch;
}

/* A batch that has no jobs left lingers until the last edge to it is gone. */
static void free_if_unused(struct batch *batch)
{
    if (batch->n_jobs || batch->n_unmet)
        return;
    free(batch->awaited);
    free(batch->waiting.jobs);
    free(batch);
}

void batch_leave(struct sched *sched, struct job *job)
{
    struct batch *batch = TAKE(job->batch);
    if (!batch || --batch->n_jobs)
        return;
    map_remove(&sched->batches, batch);
    free_if_unused(batch);
}

static void stir(struct sched *sched, struct batch *batch)
{
    if (!batch->stirred)
        APPEND(sched->stirred, sched->n_stirred) = batch->id;
    batch->stirred = true;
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
        stir(sched, batch);
    }
    group_set_ready(sched, job, eligible && !job->claim && (!batch || job->admitted));
    if (batch && eligible && !job->admitted)
        heap_add(&batch->waiting, job);
}

static void admit(struct sched *sched, struct batch *batch)
{
    while (batch->waiting.count && !batch->n_unmet &&
           (!batch->max_running || (int64_t)batch->n_admitted < batch->max_running)) {
        struct job *job = batch->waiting.jobs[0];
        heap_remove(&batch->waiting, job);
        set_admitted(job, true);
        if (batch->n_awaited || batch->max_running) /* so far it has not waited for room */
            job->ready_since = sched->now;
        group_set_ready(sched, job, true);
    }
    batch->stirred = batch->fresh = false;
}

void batch_admit(struct sched *sched)
{
    for (size_t i = 0; i < sched->n_stirred; i++) {
        struct batch *batch = map_find_id(&sched->batches, sched->stirred[i]);
        if (batch)
            admit(sched, batch);
    }
    sched->n_stirred = 0;
}

void batch_announce_end(struct sched *sched, struct job *job, struct dooms *out)
{
    while (job->edges) {
        AUTO_FREE struct edge *edge = job->edges;
        struct batch *batch = edge->batch;
        job->edges = edge->next;
        batch->n_unmet--;
        if (batch->n_jobs && job->state != JOB_DONE && !edge->any_end)
            APPEND(out->items, out->count) =
                (struct doom){ { batch->id, batch->last_id }, job->id };
        else if (batch->n_jobs)
            stir(sched, batch);
        free_if_unused(batch);
    }
}
