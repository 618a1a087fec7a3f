#include "sched/memory.h"

#include <utlist.h>

#include "base/units.h"
#include "model/advice.h"
#include "sched/group.h"
#include "sched/jobs.h"
#include "sched/ledger.h"
#include "sched/lifecycle.h"
#include "sched/run.h"

/* A program that loads its data pauses now and then. This is longer than two samples apart. */
#define SETTLING_MS (20 * SECOND_MS)

/* Changes under these parts are noise. Each change of an expectation regroups all of its jobs. */
enum { GROWTH_PART = 16, EXPECTATION_PART = 8 };
/* With less than this part of the machine's memory left, not even a job that reserves none starts.
 */
enum { FULL_PART = 32 };

void memory_join(struct sched *sched, struct job *job, const struct sched_job *told)
{
    if (!told->likeness)
        return;
    job->like = map_find_id(&sched->likes, told->likeness);
    if (!job->like) {
        job->like = xmalloc(sizeof *job->like);
        *job->like =
            (struct like){ .likeness = told->likeness, .expected_mem = told->expected_mem };
        map_add(&sched->likes, job->like, &job->like->likeness, sizeof told->likeness);
    }
    job->like_version = job->like->version;
    DL_APPEND2(job->like->jobs, job, like_prev, like_next);
}

void memory_leave(struct sched *sched, struct job *job)
{
    struct like *like = TAKE(job->like);
    if (!like)
        return;
    if (like->next_to_update == job)
        like->next_to_update = job->like_next;
    DL_DELETE2(like->jobs, job, like_prev, like_next);
    if (like->jobs)
        return;
    map_remove(&sched->likes, like);
    free(like);
}

/* As much of `bytes` as the job could use; 0 if that is hardly more than it reserved. */
static int64_t beyond_reserve(const struct job *job, int64_t bytes)
{
    const struct needs *needs = &job->group->needs;
    bytes = MIN(bytes, needs->mem_limit ?: bytes);
    return bytes >= needs->mem + MEM_WORTH_BOOKING ? bytes : 0;
}

int64_t memory_expected_of(const struct job *job)
{
    return job->like ? beyond_reserve(job, job->like->expected_mem) : 0;
}

void memory_update_job(struct sched *sched, struct job *job)
{
    job->like_version = job->like->version;
    if (!job->claim) /* which would be lost with its group, and its victims' work with it */
        job_regroup(sched, job);
    group_requeue(sched, job->group);
}

void memory_update_jobs(struct sched *sched)
{
    while (sched->regroup_budget && fifo_count(&sched->changed_likes)) {
        struct like *like = map_find_id(&sched->likes, fifo_pop(&sched->changed_likes));
        for (; like && like->next_to_update && sched->regroup_budget; sched->regroup_budget--) {
            struct job *job = like->next_to_update;
            like->next_to_update = job->like_next;
            memory_update_job(sched, job);
        }
        if (like && like->next_to_update)
            fifo_push(&sched->changed_likes, like->likeness);
    }
}

static void expect(struct sched *sched, struct like *like, int64_t bytes)
{
    if (llabs(bytes - like->expected_mem) <= like->expected_mem / EXPECTATION_PART)
        return;
    bool backlog = fifo_count(&sched->changed_likes) > 0;
    if (!like->next_to_update)
        fifo_push(&sched->changed_likes, like->likeness);
    like->expected_mem = bytes;
    like->version++;
    like->next_to_update = like->jobs;
    if (!backlog)
        memory_update_jobs(sched);
}

static void note_run(struct sched *sched, struct run *run, int64_t bytes)
{
    ledger_book(sched, &sched->booked, run, -1);
    run->mem_used = beyond_reserve(run->job, bytes);
    if (!run->mem_grown_at || bytes > run->mem_grown_to + run->mem_grown_to / GROWTH_PART) {
        run->mem_grown_to = bytes;
        run->mem_grown_at = sched->now;
    }
    run->settled |= sched->now - run->mem_grown_at >= SETTLING_MS;
    ledger_book(sched, &sched->booked, run, +1);

    struct like *like = run->job->like;
    if (like && bytes > MAX(like->expected_mem, MEM_WORTH_BOOKING))
        expect(sched, like, bytes);
}

/* Outsiders belong to no partition, so each bears its part. */
int64_t sched_outside_memory(const struct sched *sched, ssize_t node)
{
    int64_t total = machine_total(sched->machine, RESOURCE_MEM);
    if (node < 0 || !total)
        return sched->outside_mem;
    return (int64_t)((__int128)sched->outside_mem * sched->machine->nodes[node].mem / total);
}

void memory_book_outside(struct sched *sched)
{
    for (size_t node = 0; node < sched->machine->n_nodes; node++)
        sched->booked.outside[node] =
            sched->memory_is_full ? LEDGER_CLOSED : sched_outside_memory(sched, (ssize_t)node);
}

void memory_note_use(struct sched *sched, const struct memory_use *use)
{
    int64_t total = machine_total(sched->machine, RESOURCE_MEM), in_use = use->outside;
    for (const struct job_memory *it = use->jobs; it != use->jobs + use->n_jobs; it++) {
        struct job *job = jobs_find(sched, it->id);
        if (!job || !job->run)
            continue;
        in_use += it->bytes;
        note_run(sched, job->run, it->bytes);
    }
    sched->outside_mem = MIN(use->outside, total);
    sched->memory_is_full = in_use > total - total / FULL_PART;
    memory_book_outside(sched);
}

void memory_note_end(struct sched *sched, struct job *job, const struct outcome *outcome)
{
    if (job->like)
        expect(sched, job->like, advice_expected_mem(job->like->expected_mem, outcome));
}
