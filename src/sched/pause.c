#include "sched/pause.h"

#include "sched/claim.h"
#include "sched/ledger.h"
#include "sched/lifecycle.h"
#include "sched/share.h"

/* A drain stops only new jobs, and one that has outgrown its node may have all of it. */
static bool has_room(const struct sched *sched, const struct ledger *later, const struct run *run)
{
    size_t at = run->node * NODE_RESOURCES + RESOURCE_CPU;
    int64_t booked = MAX(sched->booked.nodes[at], later->nodes[at]) - sched->drained.nodes[at];
    return !booked ||
           booked + run->job->group->needs.cpu_milli <= sched->machine->nodes[run->node].cpu_milli;
}

static bool goes_before(const struct sched *sched, const struct run *a, const struct run *b)
{
    const struct group *ours = a->job->group, *theirs = b->job->group;
    if (ours->branch != theirs->branch)
        return share_before(ours->branch, theirs->branch);
    return sched->settings.preemption.by_priority &&
           ours->standing.priority > theirs->standing.priority;
}

bool pause_resume_one(struct sched *sched)
{
    if (!sched->n_paused)
        return false;
    AUTO(ledger_free) struct ledger later;
    claim_later_ledger(sched, &later);
    struct run *first = NULL;
    for (struct run *run = sched->runs; run; run = run->next)
        if (pause_is_waiting(run) && has_room(sched, &later, run) &&
            (!first || goes_before(sched, run, first)))
            first = run;
    if (first)
        job_resume(sched, first->job);
    return first != NULL;
}

/* How many times max_drain it has been paused for. Like a reservation behind endless jobs, its hold
 * on idle CPUs lapses, and comes back. */
static int64_t spells_paused(const struct sched *sched, const struct run *run)
{
    return MAX(0, sched->now - run->interruption.paused_at) / sched->settings.timing.max_drain_ms;
}

static bool is_awaiting(const struct sched *sched, const struct run *run)
{
    return pause_is_waiting(run) && spells_paused(sched, run) % 2 == 0;
}

void pause_book_awaited(const struct sched *sched, struct ledger *ledger)
{
    for (const struct run *run = sched->n_paused ? sched->runs : NULL; run; run = run->next)
        if (is_awaiting(sched, run))
            ledger_book_cpus(ledger, run, +1);
}

int64_t pause_find_awaiting(const struct sched *sched)
{
    for (const struct run *run = sched->runs; run; run = run->next)
        if (is_awaiting(sched, run))
            return run->job->id;
    return 0;
}

int64_t pause_next_change(const struct sched *sched)
{
    int64_t next = NEVER;
    for (const struct run *run = sched->n_paused ? sched->runs : NULL; run; run = run->next)
        if (pause_is_waiting(run))
            next = MIN(next, run->interruption.paused_at + (spells_paused(sched, run) + 1) *
                                                               sched->settings.timing.max_drain_ms);
    return next;
}
