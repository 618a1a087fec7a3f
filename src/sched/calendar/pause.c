/* The CPUs that paused jobs wait for, and which of those jobs resumes first. */
#include "sched/calendar/calendar.h"

/* A drain stops only new jobs. A job that is larger than its node now is may resume alone. */
static bool has_room(const struct sched *sched, const struct ledger *later, const struct run *run)
{
    size_t at = run->node * NODE_RESOURCES + RESOURCE_CPU;
    int64_t booked =
        MAX(sched->place->booked.nodes[at], later->nodes[at]) - sched->place->drained.nodes[at];
    return !booked ||
           booked + run->job->group->needs.cpu_milli <= sched->machine->nodes[run->node].cpu_milli;
}

int64_t pause_end_if_resumed(const struct sched *sched, const struct run *run)
{
    int64_t ran_ms = attempt_run_ms(run->started_at, run->interruption, sched->now);
    return end_of_limit(sched, sched->now - ran_ms, run_limit(run));
}

/* A job that began before a repeating booking, and fits between no two times of it, would otherwise
 * stay paused for ever. */
static bool is_clear_of_bookings(const struct sched *sched, const struct run *run)
{
    const struct group *group = run->job->group;
    const struct step *step =
        agenda_obstacle(sched, run, pause_end_if_resumed(sched, run), RUN_RESUMES);
    return !step || (step->at > sched->now && group_is_shut_out(sched, group) &&
                     agenda_opening(sched, group).at == NEVER);
}

static bool goes_before(const struct sched *sched, const struct run *a, const struct run *b)
{
    const struct group *ours = a->job->group, *theirs = b->job->group;
    if (ours->branch != theirs->branch)
        return share_before(ours->branch, theirs->branch);
    return sched->settings.preemption.by_priority &&
           ours->traits.priority > theirs->traits.priority;
}

struct job *pause_next_to_resume(const struct sched *sched)
{
    if (!sched->place->n_paused)
        return NULL;
    AUTO(ledger_free) struct ledger later;
    ledger_after_claims(sched, &later);
    struct run *first = NULL;
    for (struct run *run = sched->place->runs; run; run = run->next)
        if (run_awaits_resume(run) && has_room(sched, &later, run) &&
            is_clear_of_bookings(sched, run) && (!first || goes_before(sched, run, first)))
            first = run;
    return first ? first->job : NULL;
}

/* How many periods of max_drain it has been paused for. Idle CPUs are kept for it only in every
 * second period, so that jobs that never end cannot leave them unused for ever. */
static int64_t periods_paused(const struct sched *sched, const struct run *run)
{
    return MAX(0, sched->now - run->interruption.paused_at) / sched->settings.timing.max_drain_ms;
}

static bool is_awaiting(const struct sched *sched, const struct run *run)
{
    return run_awaits_resume(run) && periods_paused(sched, run) % 2 == 0;
}

void pause_book_awaited(const struct sched *sched, struct ledger *ledger)
{
    for (const struct run *run = sched->place->n_paused ? sched->place->runs : NULL; run;
         run = run->next)
        if (is_awaiting(sched, run))
            ledger_book_cpus(ledger, run, +1);
}

int64_t pause_find_awaiting(const struct sched *sched)
{
    for (const struct run *run = sched->place->runs; run; run = run->next)
        if (is_awaiting(sched, run))
            return run->job->id;
    return 0;
}

int64_t pause_next_change(const struct sched *sched)
{
    int64_t next = NEVER;
    for (const struct run *run = sched->place->n_paused ? sched->place->runs : NULL; run;
         run = run->next)
        if (run_awaits_resume(run))
            next = MIN(next, run->interruption.paused_at + (periods_paused(sched, run) + 1) *
                                                               sched->settings.timing.max_drain_ms);
    return next;
}
