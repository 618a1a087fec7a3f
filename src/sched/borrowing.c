/* Which jobs are over their quota. */
#include "sched/fit.h"
#include "sched/jobs.h"
#include "sched/quota.h"

bool quota_is_within(const struct sched *sched, const struct group *group)
{
    int64_t fence[DIMENSIONS_MAX];
    quota_open_fence(sched, fence);
    quota_fence_within(sched, group->branch, fence);
    struct ledger empty = fenced(&sched->idle, fence);
    return fit_anywhere(sched, &empty, group);
}

/* A quota covers the jobs that cannot be preempted, and then the others in order of starting. */
static bool is_covered_first(const struct run *run, const struct run *last, bool started_earlier)
{
    return run == last || (!run->paused && (run->job->group->standing.firm || started_earlier));
}

static bool borrows(const struct sched *sched, const struct run *last)
{
    const struct branch *project = last->job->group->branch;
    int64_t own[DIMENSIONS_MAX], sums[DIMENSIONS_MAX] = { 0 }, amounts[DIMENSIONS_MAX];
    bool earlier = true;
    quota_size_run(sched, last, own);
    for (const struct run *run = sched->runs; run; run = run->next) {
        earlier &= run != last || last->paused;
        if (!is_covered_first(run, last, earlier))
            continue;
        quota_size_run(sched, run, amounts);
        for (size_t i = 0; i < sched->n_dimensions; i++) {
            const struct branch *governor = quota_governor(project, i);
            if (!own[i] || !governor || quota_governor(run->job->group->branch, i) != governor)
                continue;
            sums[i] += amounts[i];
            if (sums[i] > quota_of(governor, i))
                return true;
        }
    }
    return false;
}

bool sched_is_over_quota(const struct sched *sched, int64_t id)
{
    const struct job *job = sched->machine->quotas.declared ? jobs_find(sched, id) : NULL;
    if (!job || job->group->standing.firm || needs_are_remote(&job->group->needs))
        return false;
    if (job->claim)
        return job->claim->right != RIGHT_QUOTA;
    return job->run ? borrows(sched, job->run)
                    : job->group->can_fit && !quota_is_within(sched, job->group);
}

bool sched_may_borrow(const struct sched *sched, int64_t id)
{
    const struct job *job = sched->machine->quotas.declared ? jobs_find(sched, id) : NULL;
    if (!job || job->group->standing.firm || needs_are_remote(&job->group->needs))
        return false;
    for (size_t i = 0; i <= sched->n_resources; i++) {
        const struct branch *governor = quota_governor(job->group->branch, i);
        if (governor && job->group->wants[i] &&
            governor->tallies[TALLY_WAITING][i] > quota_of(governor, i) - quota_use(governor, i))
            return true;
    }
    return sched_is_over_quota(sched, id);
}
