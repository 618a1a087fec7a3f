#include "sched/rights.h"

#include "sched/quota.h"
#include "sched/share.h"

/* Recent use and rounding decide who gets what comes free, but neither is worth a job's work: to
 * preempt, both the share with them and the one without must say so. */
static int64_t surely_due(const struct branch *branch, size_t dimension)
{
    return MIN(branch->tallies[TALLY_SHARE][dimension],
               branch->tallies[TALLY_PLAIN_SHARE][dimension]);
}

static int64_t possibly_due(const struct branch *branch, size_t dimension)
{
    return MAX(branch->tallies[TALLY_SHARE][dimension],
               branch->tallies[TALLY_PLAIN_SHARE][dimension]);
}

void rights_fence(const struct sched *sched, const struct branch *project, enum right right,
                  int64_t *fence)
{
    if (right == RIGHT_QUOTA)
        quota_fence_within(sched, project, fence);
    if (right != RIGHT_DEPARTMENT && right != RIGHT_SHARE)
        return;
    for (size_t i = 0; i < sched->n_dimensions; i++)
        if (quota_governor(project, i))
            fence[i] = MIN(fence[i], MAX(0, surely_due(project, i) - quota_use(project, i)));
}

static int64_t reachable_at(const struct sched *sched, const struct run *run, enum right right)
{
    if (right != RIGHT_RESERVATION)
        return run->started_at + sched->settings.preemption.min_runtime_ms;
    return run->paused ? run->interruption.paused_at + sched->settings.timing.patience_ms : NEVER;
}

static bool is_movable(const struct run *run)
{
    const struct standing *standing = &run->job->group->standing;
    return !standing->firm && !standing->offer && !run_is_leaving(run);
}

/* Since each preemption under the same demand needs a stronger right, they come to an end. */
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

/* From the project up to `top`, all that have a quota are over it, and one has. */
static bool borrows(const struct branch *project, const struct branch *top, size_t dimension,
                    enum right right)
{
    bool governed = false;
    for (const struct branch *it = project; it != top->parent; it = it->parent) {
        bool has_quota = quota_of(it, dimension) != UNBOUNDED;
        int64_t due = MAX(has_quota ? quota_of(it, dimension) : 0,
                          right == RIGHT_SHARE ? possibly_due(it, dimension) : 0);
        if (quota_use(it, dimension) <= due)
            return false;
        governed |= has_quota;
    }
    return governed;
}

static bool is_entitled_in(const struct plea *plea, const struct branch *top, size_t dimension)
{
    const struct branch *project = plea->group->branch, *highest = NULL;
    int64_t wanted = plea->wants[dimension];
    if (!wanted || !quota_governor(project, dimension))
        return true;
    for (const struct branch *it = project; it != top->parent; it = it->parent) {
        if (quota_use(it, dimension) + wanted > surely_due(it, dimension))
            return false;
        highest = quota_of(it, dimension) != UNBOUNDED ? it : highest;
    }
    return plea->right == RIGHT_SHARE || !highest ||
           quota_use(highest, dimension) + wanted <= quota_of(highest, dimension);
}

static bool would_borrow_cpus(const struct branch *project)
{
    const struct branch *governor = quota_governor(project, RESOURCE_CPU);
    return governor &&
           quota_use(governor, RESOURCE_CPU) + governor->tallies[TALLY_PAUSED][RESOURCE_CPU] >
               quota_of(governor, RESOURCE_CPU);
}

bool rights_prevail(const struct sched *sched, const struct plea *plea, const struct run *run,
                    size_t dimension)
{
    const struct group *victim = run->job->group;
    const struct branch *ours = plea->group->branch, *theirs = victim->branch;
    if (plea->right == RIGHT_PRIORITY)
        return victim->standing.priority < plea->group->standing.priority;
    if (plea->right == RIGHT_RESERVATION)
        return would_borrow_cpus(theirs) || theirs == ours;
    share_find_fork(&ours, &theirs);
    if (!borrows(victim->branch, theirs, dimension, plea->right))
        return false;
    for (size_t i = 0; plea->right != RIGHT_QUOTA && i < sched->n_dimensions; i++)
        if (!is_entitled_in(plea, ours, i))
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
    for (const struct run *run = sched->runs; run; run = run->next) {
        const int64_t times[] = { reachable_at(sched, run, RIGHT_QUOTA),
                                  reachable_at(sched, run, RIGHT_RESERVATION) };
        for (size_t i = 0; i < COUNT_OF(times); i++)
            if (times[i] > sched->now && is_movable(run))
                next = MIN(next, times[i]);
    }
    return next;
}
