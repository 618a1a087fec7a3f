/* The rules on who may preempt whom. */
#include "sched/preempt/preempt.h"
#include "sched/quota/outside.h"

/* Recent use and rounding decide who gets what comes free, but neither justifies losing a job's
 * work. To preempt, both the share with them and the share without must allow it. */
static int64_t lower_share(const struct branch *branch, size_t dimension)
{
    return MIN(branch->tallies[TALLY_SHARE][dimension],
               branch->tallies[TALLY_PLAIN_SHARE][dimension]);
}

static int64_t upper_share(const struct branch *branch, size_t dimension)
{
    return MAX(branch->tallies[TALLY_SHARE][dimension],
               branch->tallies[TALLY_PLAIN_SHARE][dimension]);
}

void rights_cap(const struct sched *sched, const struct branch *project, enum right right,
                int64_t *caps)
{
    if (right == RIGHT_QUOTA)
        quota_cap_within(sched, project, caps);
    if (right != RIGHT_DEPARTMENT && right != RIGHT_SHARE)
        return;
    for (size_t i = 0; i < sched->quota->n_dimensions; i++)
        if (quota_nearest(project, i))
            caps[i] = MIN(caps[i], MAX(0, lower_share(project, i) - quota_use(project, i)));
}

static int64_t reachable_at(const struct sched *sched, const struct run *run, enum right right)
{
    if (right != RIGHT_RESERVATION)
        return run->started_at + sched->settings.preemption.min_runtime_ms;
    return run->paused ? run->interruption.paused_at + sched->settings.timing.patience_ms : NEVER;
}

static bool is_movable(const struct run *run)
{
    const struct group_traits *traits = &run->job->group->traits;
    return !traits->non_preemptible && !traits->offer && !run->room && !run_is_leaving(run);
}

/* Preemptions cannot go on for ever: until demand changes, each needs a stronger right. */
bool rights_may_reach(const struct sched *sched, const struct branch *project, enum right right,
                      const struct run *run)
{
    const struct branch *theirs = run->job->group->branch;
    bool related = right == RIGHT_PRIORITY
                       ? theirs == project
                       : right == RIGHT_RESERVATION || (theirs != project && theirs->borrows);
    return related && is_movable(run) && !(run->epoch == sched->epoch && run->right >= right) &&
           reachable_at(sched, run, right) <= sched->now;
}

/* From the project up to `top`, all that have a quota are over it, and one has. No job loses
 * its work for what somebody uses outside tessel. */
static bool borrows(const struct sched *sched, const struct branch *project,
                    const struct branch *top, size_t dimension, enum right right)
{
    bool any_quota = false;
    for (const struct branch *it = project; it != top->parent; it = it->parent) {
        bool has_quota = quota_of(it, dimension) != UNBOUNDED;
        int64_t due = MAX(has_quota ? quota_of(it, dimension) : 0,
                          right == RIGHT_SHARE ? upper_share(it, dimension) : 0);
        if (quota_use(it, dimension) - quota_outside(sched, it, dimension) <= due)
            return false;
        any_quota |= has_quota;
    }
    return any_quota;
}

static bool is_entitled_in(const struct preempt_request *request, const struct branch *top,
                           size_t dimension)
{
    const struct branch *project = request->group->branch, *highest = NULL;
    int64_t wanted = request->wants[dimension];
    if (!wanted || !quota_nearest(project, dimension))
        return true;
    for (const struct branch *it = project; it != top->parent; it = it->parent) {
        if (quota_use(it, dimension) + wanted > lower_share(it, dimension))
            return false;
        highest = quota_of(it, dimension) != UNBOUNDED ? it : highest;
    }
    return request->right == RIGHT_SHARE || !highest ||
           quota_use(highest, dimension) + wanted <= quota_of(highest, dimension);
}

static bool would_borrow_cpus(const struct branch *project)
{
    const struct branch *ancestor = quota_nearest(project, RESOURCE_CPU);
    return ancestor &&
           quota_use(ancestor, RESOURCE_CPU) + ancestor->tallies[TALLY_PAUSED][RESOURCE_CPU] >
               quota_of(ancestor, RESOURCE_CPU);
}

bool rights_must_yield(const struct sched *sched, const struct preempt_request *request,
                       const struct run *run, size_t dimension)
{
    const struct group *victim = run->job->group;
    const struct branch *ours = request->group->branch, *theirs = victim->branch;
    if (request->right == RIGHT_PRIORITY)
        return victim->traits.priority < request->group->traits.priority;
    if (request->right == RIGHT_RESERVATION)
        return would_borrow_cpus(theirs) || theirs == ours;
    share_find_fork(&ours, &theirs);
    if (!borrows(sched, victim->branch, theirs, dimension, request->right))
        return false;
    for (size_t i = 0; request->right != RIGHT_QUOTA && i < sched->quota->n_dimensions; i++)
        if (!is_entitled_in(request, ours, i))
            return false;
    return true;
}

bool rights_over_share(const struct run *run, size_t dimension)
{
    const struct branch *project = run->job->group->branch;
    return quota_use(project, dimension) > project->tallies[TALLY_SHARE][dimension];
}

int64_t rights_next_change(const struct sched *sched)
{
    int64_t next = NEVER;
    for (const struct run *run = sched->place->runs; run; run = run->next) {
        const int64_t times[] = { reachable_at(sched, run, RIGHT_QUOTA),
                                  reachable_at(sched, run, RIGHT_RESERVATION) };
        for (size_t i = 0; i < COUNT_OF(times); i++)
            if (times[i] > sched->now && is_movable(run))
                next = MIN(next, times[i]);
    }
    return next;
}
