#include "sched/reclaim.h"

#include "sched/claim.h"
#include "sched/fit.h"
#include "sched/group.h"
#include "sched/jobs.h"
#include "sched/ledger.h"
#include "sched/lifecycle.h"
#include "sched/limit.h"
#include "sched/order.h"
#include "sched/pass.h"
#include "sched/pause.h"
#include "sched/quota.h"
#include "sched/reserve.h"
#include "sched/rights.h"
#include "sched/share.h"
#include "sched/tree.h"
#include "sched/victims.h"

/* Of one lane's groups that look as if they could be helped, so many are tried in a pass. */
enum { TRIES_IN_A_LANE = 32 };

static enum tier tier_of(enum right right)
{
    return right == RIGHT_QUOTA ? TIER_WITHIN : TIER_BORROWING;
}

static bool is_in_force(const struct sched *sched, enum right right)
{
    return sched->governed && (right != RIGHT_PRIORITY || sched->settings.preemption.by_priority);
}

static bool plan(struct sched *sched, const struct group *group, enum right right, enum tier tier,
                 struct clearance *ret)
{
    if (group->standing.idle || (group->standing.backing_off && right != RIGHT_QUOTA) ||
        !limit_allows(sched, group))
        return false;
    AUTO(ledger_free) struct ledger base;
    reserve_only_ledger(sched, reserve_binding(sched, group, tier),
                        group_key(sched, group, KEY_TIME_LIMIT), &base);
    claim_project(sched, &base);
    /* With no victims, it claims what those who are already leaving will free. */
    return victims_choose(sched, group, right, &base, ret) &&
           (ret->n_victims || (right == RIGHT_QUOTA && sched->n_leaving));
}

static void strike(struct sched *sched, const struct clearance *clearance, int64_t for_job)
{
    for (const struct victim *it = clearance->victims;
         it != clearance->victims + clearance->n_victims; it++)
        (it->pause ? job_pause : job_evict)(sched, it->run->job, for_job);
}

static void carry_out(struct sched *sched, struct job *job, enum right right,
                      struct clearance *clearance)
{
    claim_make(sched, job, &clearance->place, right);
    strike(sched, clearance, job->id);
}

/* What the lane's jobs could get if every run within reach went. False if that is no more than now.
 */
static bool bound_by_hope(const struct sched *sched, const struct lane *lane, enum right right,
                          int64_t *bounds)
{
    const struct branch *project = lane->party->key.branch;
    int64_t fence[DIMENSIONS_MAX];
    quota_open_fence(sched, fence);
    rights_fence(sched, project, right, fence);
    if (lane->firm)
        quota_fence_firm(sched, project, fence);
    struct ledger empty = fenced(&sched->drained, fence);
    tree_no_bounds(sched, bounds);
    fit_most_room(sched, &empty, lane, bounds);
    if (!tree_first_within(sched, lane, bounds))
        return false;

    AUTO(ledger_free) struct ledger hope;
    claim_later_ledger(sched, &hope);
    bool any = right == RIGHT_QUOTA && sched->n_leaving;
    for (const struct run *run = sched->runs; run; run = run->next) {
        if (rights_may_reach(sched, project, right, run)) {
            ledger_book(sched, &hope, run, -1);
            any = true;
        }
    }
    hope.fence = fence;
    fit_most_room(sched, &hope, lane, bounds);
    limit_bound(sched, lane, bounds);
    return any;
}

struct choice {
    struct group *group;
    struct clearance clearance;
};

static bool goes_before(const struct sched *sched, const struct group *group,
                        const struct group *other)
{
    struct contender ours = order_contender(group, TIER_WITHIN),
                     theirs = order_contender(other, TIER_WITHIN);
    return order_before(sched, &ours, &theirs);
}

static void consider(struct sched *sched, struct group *group, enum right right,
                     struct choice *best)
{
    struct clearance clearance = { 0 };
    /* A borrower that has room needs no victims, and waits for its turn. */
    bool helped = (right == RIGHT_QUOTA || !pass_allows(sched, group, TIER_BORROWING, NULL)) &&
                  plan(sched, group, right, tier_of(right), &clearance);
    clearance_free(helped ? &best->clearance : &clearance);
    if (helped)
        *best = (struct choice){ group, clearance };
}

static void search_lane(struct sched *sched, const struct lane *lane, enum right right,
                        struct choice *best)
{
    int64_t bounds[VECTOR_MAX];
    struct group *senior = limit_senior(sched, lane->user), *group = NULL;
    if (senior && senior->lane == lane && (!best->group || goes_before(sched, senior, best->group)))
        consider(sched, senior, right, best);
    if (!bound_by_hope(sched, lane, right, bounds))
        return;
    for (int tries = 0; tries < TRIES_IN_A_LANE; tries++) {
        group = tree_next_within(sched, lane, bounds, group);
        if (!group || (best->group && !goes_before(sched, group, best->group)))
            return;
        consider(sched, group, right, best);
    }
}

bool reclaim_for_first(struct sched *sched, enum right right)
{
    struct choice best = { 0 };
    for (const struct lane *lane = sched->waiting_lanes; lane && is_in_force(sched, right);
         lane = lane->next)
        search_lane(sched, lane, right, &best);
    /* Idle cards of a model that it has to borrow are better than somebody's work. */
    if (best.group && !pass_try_start(sched, best.group->ready.jobs[0]))
        carry_out(sched, best.group->ready.jobs[0], right, &best.clearance);
    clearance_free(&best.clearance);
    return best.group != NULL;
}

bool reclaim_for_paused(struct sched *sched, enum right right)
{
    if (!sched->n_paused || !is_in_force(sched, right))
        return false;
    AUTO(ledger_free) struct ledger base;
    claim_later_ledger(sched, &base);
    ledger_raise_to(&base, &sched->booked);
    for (struct run *run = sched->runs; run; run = run->next) {
        AUTO(clearance_free) struct clearance clearance = { 0 };
        if (!pause_is_waiting(run) ||
            !victims_choose_for_paused(sched, run, right, &base, &clearance) ||
            (right != RIGHT_QUOTA && !clearance.n_victims))
            continue;
        strike(sched, &clearance, run->job->id);
        job_resume(sched, run->job);
        run->right = right;
        run->epoch = sched->epoch;
        return true;
    }
    return false;
}

static bool reclaim_for(struct sched *sched, struct job *job, enum right right, enum tier tier)
{
    AUTO(clearance_free) struct clearance clearance = { 0 };
    if (!is_in_force(sched, right) || !plan(sched, job->group, right, tier, &clearance))
        return false;
    carry_out(sched, job, right, &clearance);
    return true;
}

bool reclaim_for_reservations(struct sched *sched)
{
    for (size_t i = 0; sched->n_paused && i < sched->n_reservations; i++) {
        struct job *job = jobs_find(sched, sched->reservations[i].id);
        if (reclaim_for(sched, job, RIGHT_RESERVATION, sched->reservations[i].holder.tier))
            return true;
    }
    return false;
}

bool reclaim_for_pick(struct sched *sched, struct job *job)
{
    share_plan(sched);
    for (enum right right = RIGHT_QUOTA; right > RIGHT_RESERVATION; right--)
        if (reclaim_for(sched, job, right, tier_of(right)))
            return true;
    return sched->now - job->ready_since >= sched->settings.timing.patience_ms &&
           reclaim_for(sched, job, RIGHT_RESERVATION, TIER_BORROWING);
}

bool reclaim_would_help(struct sched *sched, const struct job *job)
{
    if (script_rules(sched) || !job->group->queued || job->group->ready.jobs[0] != job)
        return false;
    for (enum right right = RIGHT_QUOTA; right > RIGHT_RESERVATION; right--) {
        AUTO(clearance_free) struct clearance clearance = { 0 };
        if (is_in_force(sched, right) && plan(sched, job->group, right, tier_of(right), &clearance))
            return clearance.n_victims > 0;
    }
    return false;
}
