/* Which jobs are over their quota, and what quotas mean for a job in words. */
#include <inttypes.h>

#include "sched/budgets.h"
#include "sched/explain/explain.h"
#include "sched/quota/outside.h"

enum { VICTIMS_NAMED = 8 };

/* Whether the group's next job would be within its quota. */
static bool quota_is_within(const struct sched *sched, const struct group *group)
{
    int64_t caps[DIMENSIONS_MAX];
    quota_no_caps(sched, caps);
    quota_cap_within(sched, group->branch, caps);
    struct ledger empty = ledger_capped(&sched->place->idle, caps);
    return fit_anywhere(sched, &empty, group);
}

/* A quota covers the jobs that cannot be preempted, and then the others in order of starting. */
static bool is_covered_first(const struct run *run, const struct run *last, bool started_earlier)
{
    return run == last ||
           (!run->paused && !run_is_exempt(run) &&
            (run->room || run->job->group->traits.non_preemptible || started_earlier));
}

static bool borrows(const struct sched *sched, const struct run *last)
{
    const struct branch *project = last->job->group->branch;
    int64_t own[DIMENSIONS_MAX], sums[DIMENSIONS_MAX] = { 0 }, amounts[DIMENSIONS_MAX];
    bool earlier = true;
    quota_size_run(sched, last, own);
    for (const struct run *run = sched->place->runs; run; run = run->next) {
        earlier &= run != last || last->paused;
        if (!is_covered_first(run, last, earlier))
            continue;
        quota_size_run(sched, run, amounts);
        for (size_t i = 0; i < sched->quota->n_dimensions; i++) {
            const struct branch *ancestor = quota_nearest(project, i);
            if (!own[i] || !ancestor || quota_nearest(run->job->group->branch, i) != ancestor)
                continue;
            sums[i] += amounts[i];
            if (sums[i] > quota_of(ancestor, i))
                return true;
        }
    }
    return false;
}

static bool can_borrow(const struct job *job)
{
    return !job->group->traits.non_preemptible && !needs_are_remote(&job->group->needs) &&
           !(job->run ? job->run->room : job->group->room);
}

bool sched_is_over_quota(const struct sched *sched, int64_t id)
{
    const struct job *job = sched->machine->quotas.declared ? jobs_find(sched, id) : NULL;
    if (!job || !can_borrow(job))
        return false;
    if (job->claim)
        return job->claim->right != RIGHT_QUOTA;
    return job->run ? borrows(sched, job->run)
                    : job->group->can_fit && !quota_is_within(sched, job->group);
}

bool sched_may_borrow(const struct sched *sched, int64_t id)
{
    const struct job *job = sched->machine->quotas.declared ? jobs_find(sched, id) : NULL;
    if (!job || !can_borrow(job))
        return false;
    for (size_t i = 0; i <= sched->n_resources; i++) {
        const struct branch *ancestor = quota_nearest(job->group->branch, i);
        if (ancestor && job->group->wants[i] &&
            ancestor->tallies[TALLY_WAITING][i] > quota_of(ancestor, i) - quota_use(ancestor, i))
            return true;
    }
    return sched_is_over_quota(sched, id);
}

/* One entry of one branch's quota or limit. */
struct bound {
    const struct branch *branch;
    size_t dimension;
    bool is_limit;
};

static int64_t amount_of(struct bound bound)
{
    return (bound.is_limit ? bound.branch->node->limit
                           : bound.branch->node->quota)[bound.dimension];
}

static int64_t amount_left(struct bound bound)
{
    return bound.is_limit
               ? quota_limit_left(bound.branch, bound.dimension)
               : amount_of(bound) - bound.branch->tallies[TALLY_NON_PREEMPTIBLE][bound.dimension];
}

/* Applies the group's bounds one by one, and finds the one with which it stops fitting beside
 * `ledger`. Its branch is NULL if there is none. */
static struct bound find_bound(const struct sched *sched, const struct group *group,
                               const struct ledger *ledger, int64_t (*room_under)(struct bound))
{
    int64_t caps[DIMENSIONS_MAX];
    quota_no_caps(sched, caps);
    struct ledger view = ledger_capped(ledger, caps);
    for (int is_limit = true; is_limit >= !group->traits.non_preemptible; is_limit--) {
        for (const struct branch *it = group->branch; it; it = it->parent) {
            for (size_t i = 0; i < sched->quota->n_dimensions; i++) {
                struct bound bound = { it, i, is_limit };
                caps[i] = MIN(caps[i], MAX(0, room_under(bound)));
                if (amount_of(bound) != UNBOUNDED && !fit_anywhere(sched, &view, group))
                    return bound;
            }
        }
    }
    return (struct bound){ 0 };
}

/* "the project vision has a limit of 8 GPUs". */
static char *describe(const struct sched *sched, struct bound bound)
{
    if (!bound.branch)
        return xstrdup("its project may hold no more");
    return xasprintf("the %s %s has a %s of %s",
                     bound.branch->node->is_project ? "project" : "department",
                     bound.branch->node->name, bound.is_limit ? "limit" : "quota",
                     dimension_format(sched->machine, bound.dimension, amount_of(bound)).text);
}

#define BUDGET_IS_SPENT "the project %s has spent its budget, which renews on %s"

char *sched_explain_budget(const struct sched *sched, const char *project)
{
    const struct branch *branch = quota_branch_of(sched, project);
    return branch->spent
               ? xasprintf(BUDGET_IS_SPENT, branch->node->name, branch->spent->renewal.text)
               : NULL;
}

int quota_refuse(const struct sched *sched, const struct group *group, struct error *err)
{
    const struct branch *project = group->branch;
    if (project->spent && quota_allows_with_budget(sched, group))
        return error_set(err, ERANGE,
                         "the job may not be preempted, so it cannot borrow, and " BUDGET_IS_SPENT
                         "; add --preemptible to borrow, or choose another project with -P",
                         project->node->name, project->spent->renewal.text);
    struct bound bound = find_bound(sched, group, &sched->place->idle, amount_of);
    AUTO_FREE char *clause = describe(sched, bound);
    AUTO_STRBUF struct strbuf needs = { 0 };
    needs_describe(&group->needs, &needs);
    if (bound.is_limit)
        return error_set(
            err, ERANGE,
            "the job needs %s, but %s; ask for less, or choose another project with -P", needs.data,
            clause);
    return error_set(
        err, ERANGE,
        "the job needs %s and may not be preempted, so it must stay within quota, but %s; "
        "add --preemptible to borrow, ask for less, or choose another project with -P",
        needs.data, clause);
}

void quota_explain_unfit(const struct sched *sched, const struct group *group,
                         const struct error *refusal, struct reason *ret)
{
    const struct branch *project = group->branch;
    if (project->spent && group->traits.non_preemptible && quota_allows_with_budget(sched, group))
        reason_set(ret, REASON_BUDGET,
                   "waits because " BUDGET_IS_SPENT ". With --preemptible it could borrow",
                   project->node->name, project->spent->renewal.text);
    else
        reason_set(ret, REASON_CANNOT_FIT, "no longer fits: %s", refusal->text);
}

bool quota_explain_wait(const struct sched *sched, const struct group *group, struct reason *ret)
{
    struct ledger now =
        ledger_capped(&sched->place->booked, quota_caps(sched, group->lane, TIER_BORROWING));
    if (!now.caps || fit_anywhere(sched, &now, group))
        return false;
    bool has_room = fit_anywhere(sched, &sched->place->booked, group);
    if (!has_room && quota_allows(sched, group, TIER_BORROWING))
        return false;
    struct bound bound = find_bound(
        sched, group, has_room ? &sched->place->booked : &sched->place->drained, amount_left);

    AUTO_FREE char *clause = describe(sched, bound);
    if (bound.is_limit && outside_explain(sched, -1, bound.branch, bound.dimension, clause, ret))
        return true;
    if (bound.is_limit)
        reason_set(ret, REASON_PROJECT_LIMIT, "waits for other jobs to end: %s", clause);
    else
        reason_set(ret, REASON_QUOTA,
                   "waits for other jobs that may not be preempted to end: %s. With --preemptible "
                   "it could borrow",
                   clause);
    return true;
}

void quota_explain_claim(const struct sched *sched, const struct job *job, struct reason *ret)
{
    AUTO_STRBUF struct strbuf ids = { 0 };
    int64_t count = 0;
    for (const struct run *run = sched->place->runs; run && count < VICTIMS_NAMED; run = run->next)
        if (run->evicted && run->interruption.for_job == job->id)
            strbuf_printf(&ids, "%s%" PRId64, count++ ? ", " : "", run->job->id);
    if (count)
        reason_set(ret, REASON_RECLAIMING, "starts once job%s %s, preempted for it, %s exited",
                   plural(count), ids.data, count == 1 ? "has" : "have");
    else
        reason_set(ret, REASON_RECLAIMING,
                   "starts once the jobs that are being stopped have exited");
}

void quota_explain_run(const struct job *job, struct reason *ret)
{
    const struct run *run = job->run;
    if (run->stopping)
        reason_set(ret, REASON_STOPPING, "was cancelled; its processes are being stopped");
    else if (run->requeueing)
        reason_set(ret, run->to_hold ? REASON_REQUEUEING_HELD : REASON_REQUEUEING,
                   "is being stopped, and will be queued again%s", run->to_hold ? ", held" : "");
    else if (run->evicted)
        reason_set(ret, REASON_PREEMPTING, "is being preempted, to make room for %s%s",
                   sched_job_label(run->interruption.for_job).text,
                   job->attached || job->requeue == REQUEUE_NEVER ? ""
                                                                  : ", and will be queued again");
    else if (run->paused)
        reason_set(ret, REASON_PREEMPTED,
                   "was paused, to give its CPUs to %s; it goes on when there is room",
                   sched_job_label(run->interruption.for_job).text);
    else
        reason_set(ret, REASON_NONE, "%s", "");
}

static bool is_movable_borrower(const struct sched *sched, const struct run *run,
                                const void *waiter)
{
    (void)sched;
    const struct group *group = run->job->group;
    return group->branch != ((const struct group *)waiter)->branch && group->branch->borrows &&
           !group->traits.non_preemptible;
}

char *quota_explain_no_preemption(const struct sched *sched, const struct group *group, int64_t now)
{
    if (!sched->machine->quotas.declared)
        return NULL;
    if (group->branch->spent)
        return xasprintf("It can only borrow: " BUDGET_IS_SPENT, group->branch->node->name,
                         group->branch->spent->renewal.text);
    if (!quota_is_within(sched, group))
        return xasprintf("It is over the quota of %s, so jobs within theirs go first",
                         group->branch->node->name);
    const struct run *borrower = NULL, *young = NULL, *movable = NULL;
    int64_t min_runtime = sched->settings.preemption.min_runtime_ms;
    for (const struct run *run = sched->place->runs; run; run = run->next) {
        const struct group *other = run->job->group;
        if (other->branch == group->branch || !other->branch->borrows)
            continue;
        borrower = run;
        if (!other->traits.non_preemptible)
            *(run->started_at + min_runtime > now ? &young : &movable) = run;
    }
    if (!borrower)
        return NULL;
    if (young)
        return xasprintf("Borrowers are not preempted in their first %s (preemption.min_runtime)",
                         format_span(min_runtime).text);
    if (!movable)
        return xasprintf("Nothing is reclaimed: %s borrows, but its jobs may not be preempted",
                         borrower->job->group->branch->node->name);
    if (outlook_fits_without(sched, group, NULL, is_movable_borrower, group))
        return xasprintf("Nothing is reclaimed yet: the room would take %s below its own quota, "
                         "or is being kept for another job",
                         movable->job->group->branch->node->name);
    return xasprintf("Nothing is reclaimed: %s borrows, but preempting its jobs would not make "
                     "enough of the room that this one needs",
                     movable->job->group->branch->node->name);
}
