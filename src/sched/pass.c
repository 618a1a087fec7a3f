#include "sched/pass.h"

#include <assert.h>

#include "sched/away.h"
#include "sched/backoff.h"
#include "sched/batch.h"
#include "sched/claim.h"
#include "sched/cores.h"
#include "sched/fit.h"
#include "sched/group.h"
#include "sched/jobs.h"
#include "sched/ledger.h"
#include "sched/lifecycle.h"
#include "sched/limit.h"
#include "sched/memory.h"
#include "sched/order.h"
#include "sched/pause.h"
#include "sched/price.h"
#include "sched/quota.h"
#include "sched/reclaim.h"
#include "sched/reserve.h"
#include "sched/rights.h"
#include "sched/share.h"
#include "sched/tree.h"

bool pass_allows(const struct sched *sched, const struct group *group, enum tier tier,
                 struct ledger *ret)
{
    size_t binding = reserve_binding(sched, group, tier);
    if ((binding && sched->settings.no_backfill) || !limit_allows(sched, group))
        return false;
    struct ledger ledger;
    reserve_ledger(sched, binding, group_key(sched, group, KEY_TIME_LIMIT), tier, &ledger);
    ledger.fence = quota_fence(sched, group->lane, tier);
    bool allowed = fit_anywhere(sched, &ledger, group);
    if (allowed && ret)
        *ret = ledger;
    else
        ledger_free(&ledger);
    return allowed;
}

bool pass_allows_any(const struct sched *sched, const struct group *group, struct ledger *ret)
{
    for (enum tier tier = 0; tier < tiers_in_use(sched); tier++)
        if (pass_allows(sched, group, tier, ret))
            return true;
    return false;
}

bool pass_try_start(struct sched *sched, struct job *job)
{
    if (job_is_outdated(job) && !job->claim) {
        memory_update_job(sched, job);
        return true;
    }
    struct ledger ledger;
    if (!pass_allows_any(sched, job->group, &ledger))
        return false;
    job = claim_yield(sched, job);
    job_start(sched, job, &ledger);
    reserve_note_start(sched, job->run);
    ledger_free(&ledger);
    return true;
}

/* The lane's first group that fits beside `ledger` and has at most this time limit and priority. */
static struct group *first_fitting(const struct sched *sched, const struct lane *lane,
                                   const struct ledger *ledger, int64_t limit, int64_t priority)
{
    struct group *first = NULL;
    int64_t bounds[VECTOR_MAX];
    tree_no_bounds(sched, bounds);
    bounds[sched->n_demands + KEY_TIME_LIMIT] = limit;
    bounds[sched->n_demands + KEY_PRIORITY] = priority;
    for (size_t node = lane->first_node; node < lane->end_node; node++) {
        fit_room(sched, ledger, lane, node, bounds);
        limit_bound(sched, lane, bounds);
        struct group *group = tree_first_within(sched, lane, bounds);
        if (group && (!first || order_rank_before(&group->rank, &first->rank)))
            first = group;
        if (first && !lane->root->left && !lane->root->right)
            break;
    }
    return first;
}

static void nominate(const struct sched *sched, struct group *group, enum tier tier)
{
    if (!group)
        return;
    struct party *party = group->lane->party;
    bool unhindered =
        !sched->n_reservations && !sched->limited && !sched->claims && !sched->n_paused;
    if ((!party->nominee || order_rank_before(&group->rank, &party->nominee->rank)) &&
        (unhindered || pass_allows(sched, group, tier, NULL)))
        party->nominee = group;
}

static bool reserves_for_others(const struct sched *sched, const struct party *party)
{
    for (size_t i = 0; i < sched->n_reservations; i++)
        if (sched->reservations[i].holder.party != party)
            return true;
    return false;
}

static void nominate_within(const struct sched *sched, const struct lane *lane, enum tier tier,
                            size_t binding, int64_t limit)
{
    struct ledger ledger;
    reserve_ledger(sched, binding, limit, tier, &ledger);
    ledger.fence = quota_fence(sched, lane, tier);
    /* Priority means nothing to another user's reservation, so a job may overtake one although a
     * job of higher priority does not. */
    bool each_priority = reserves_for_others(sched, lane->party);
    struct group *group = first_fitting(sched, lane, &ledger, limit, PRIORITY_LIMIT);
    nominate(sched, group, tier);
    while (each_priority && group && lane->party->nominee != group) {
        group = first_fitting(sched, lane, &ledger, limit, group->standing.priority - 1);
        nominate(sched, group, tier);
    }
    ledger_free(&ledger);
}

/* What a job must fit beside depends on how many reservations bind it, and on which of those its
 * time limit outlasts. There are few such cases, and each is one search of the tree. */
static void nominate_from(const struct sched *sched, const struct lane *lane, enum tier tier)
{
    struct ledger now = fenced(&sched->booked, quota_fence(sched, lane, tier));
    struct group *first = first_fitting(sched, lane, &now, NEVER, PRIORITY_LIMIT);
    nominate(sched, first, tier);
    if (!first || lane->party->nominee == first)
        return;
    for (size_t binding = 0; binding <= sched->n_reservations; binding++) {
        nominate_within(sched, lane, tier, binding, NEVER);
        nominate_within(sched, lane, tier, binding, NEVER - 1); /* any job that has a limit */
        for (size_t i = 0; i < binding; i++)
            if (sched->reservations[i].at != NEVER)
                nominate_within(sched, lane, tier, binding, sched->reservations[i].at - sched->now);
    }
}

/* Each party's own first, then the first among those: a priority means nothing between users. */
static bool start_first(struct sched *sched, enum tier tier)
{
    for (size_t i = 0; i < sched->n_reservations; i++) {
        const struct job *holder = jobs_find(sched, sched->reservations[i].id);
        nominate(sched, holder->group, tier);
    }
    for (const struct lane *lane = sched->waiting_lanes; lane; lane = lane->next) {
        nominate(sched, limit_senior(sched, lane->user), tier);
        nominate_from(sched, lane, tier);
    }
    struct group *best = NULL;
    struct contender first;
    for (const struct lane *lane = sched->waiting_lanes; lane; lane = lane->next) {
        struct group *group = TAKE(lane->party->nominee);
        if (!group)
            continue;
        struct contender own = order_contender(group, tier);
        if (!best || order_before(sched, &own, &first)) {
            best = group;
            first = own;
        }
    }
    bool started = best && pass_try_start(sched, best->ready.jobs[0]);
    assert(started || !best);
    return started;
}

/* Jobs that were paused need no pick from a policy script. */
static bool serve_paused(struct sched *sched)
{
    return pause_resume_one(sched) || reclaim_for_paused(sched, RIGHT_DEPARTMENT) ||
           reclaim_for_paused(sched, RIGHT_SHARE) || reclaim_for_paused(sched, RIGHT_PRIORITY);
}

/* Borrowers preempt before any starts, or one might start only to be a victim. */
static bool serve_borrowers(struct sched *sched)
{
    return reclaim_for_first(sched, RIGHT_DEPARTMENT) || reclaim_for_first(sched, RIGHT_SHARE) ||
           reclaim_for_first(sched, RIGHT_PRIORITY) || start_first(sched, TIER_BORROWING) ||
           reclaim_for_reservations(sched);
}

/* Does the one thing that is most due, if there is any. */
static bool take_step(struct sched *sched)
{
    share_plan(sched);
    price_plan(sched);
    if (reclaim_for_paused(sched, RIGHT_QUOTA))
        return true;
    if (script_rules(sched))
        return serve_paused(sched);
    limit_plan(sched);
    reserve_plan(sched);
    return start_first(sched, TIER_WITHIN) || reclaim_for_first(sched, RIGHT_QUOTA) ||
           serve_paused(sched) || (sched->governed && serve_borrowers(sched));
}

/* Re-ranks a slice of the groups whose time has come. Returns whether that was all of them. */
static bool age_groups(struct sched *sched)
{
    size_t budget = SLICE_JOBS;
    int64_t due[VECTOR_MAX];
    tree_no_bounds(sched, due);
    due[sched->n_demands + KEY_DUE] = sched->now;
    MAP_FOREACH(struct lane, lane, &sched->lanes)
        for (struct group *group; budget && (group = tree_first_within(sched, lane, due)); budget--)
            group_requeue(sched, group);
    return budget > 0;
}

static int64_t next_change(const struct sched *sched)
{
    int64_t next = MIN(claim_next_change(sched), backoff_next_change(sched));
    if (sched->governed && (sched->waiting_lanes || sched->n_paused))
        next = MIN(next, MIN(rights_next_change(sched), pause_next_change(sched)));
    if (script_rules(sched))
        return next;
    next = MIN(next, reserve_next_change(sched));
    for (const struct lane *lane = sched->waiting_lanes; lane; lane = lane->next)
        next = MIN(next, lane->root->least[sched->n_demands + KEY_DUE]);
    return next;
}

/* Takes up to a slice of steps. Returns whether none is left to take. */
static bool take_steps(struct sched *sched)
{
    for (size_t i = 0; i < SLICE_JOBS; i++) {
        claim_settle(sched);
        if (!take_step(sched))
            return true;
    }
    return false;
}

void pass_run(struct sched *sched)
{
    job_cancel_doomed(sched);
    memory_update_jobs(sched);
    backoff_expire(sched);
    batch_admit(sched);
    bool backlog = batch_has_news(sched) || fifo_count(&sched->changed_likes) ||
                   fifo_count(&sched->to_recheck) || fifo_count(&sched->outbound) > SLICE_JOBS;
    away_send_ready(sched);
    bool finished = age_groups(sched) && take_steps(sched) && !backlog;
    cores_settle(sched);
    emit(sched, (struct action){ .kind = ACTION_WAKE,
                                 .time = finished ? next_change(sched) : sched->now });
}
