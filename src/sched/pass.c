#include "sched/pass.h"

#include <assert.h>

#include "sched/batch.h"
#include "sched/cores.h"
#include "sched/fit.h"
#include "sched/group.h"
#include "sched/ledger.h"
#include "sched/lifecycle.h"
#include "sched/limit.h"
#include "sched/order.h"
#include "sched/reserve.h"
#include "sched/tree.h"

bool pass_allows(const struct sched *sched, const struct group *group, struct ledger *ret)
{
    size_t binding = reserve_binding(sched, group);
    if ((binding && sched->settings.no_backfill) || !limit_allows(sched, group))
        return false;
    struct ledger ledger;
    reserve_ledger(sched, binding, group_key(sched, group, KEY_TIME_LIMIT), &ledger);
    bool allowed = fit_anywhere(sched, &ledger, group);
    if (allowed && ret)
        *ret = ledger;
    else
        ledger_free(&ledger);
    return allowed;
}

bool pass_try_start(struct sched *sched, struct job *job)
{
    struct ledger ledger;
    if (!pass_allows(sched, job->group, &ledger))
        return false;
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

static void nominate(const struct sched *sched, struct group *group)
{
    if (!group)
        return;
    struct user *user = group->user;
    if ((!user->nominee || order_rank_before(&group->rank, &user->nominee->rank)) &&
        ((!sched->n_reservations && !sched->limited) || pass_allows(sched, group, NULL)))
        user->nominee = group;
}

static bool reserves_for_others(const struct sched *sched, const struct user *user)
{
    for (size_t i = 0; i < sched->n_reservations; i++)
        if (sched->reservations[i].user != user)
            return true;
    return false;
}

static void nominate_within(const struct sched *sched, const struct lane *lane, size_t binding,
                            int64_t limit)
{
    struct ledger ledger;
    reserve_ledger(sched, binding, limit, &ledger);
    /* Priority means nothing to another user's reservation, so a job may overtake one although a
     * job of higher priority does not. */
    bool each_priority = reserves_for_others(sched, lane->user);
    struct group *group = first_fitting(sched, lane, &ledger, limit, PRIORITY_LIMIT);
    nominate(sched, group);
    while (each_priority && group && lane->user->nominee != group) {
        group = first_fitting(sched, lane, &ledger, limit, group->standing.priority - 1);
        nominate(sched, group);
    }
    ledger_free(&ledger);
}

/* What a job must fit beside depends on how many reservations bind it, and on which of those its
 * time limit outlasts. There are few such cases, and each is one search of the tree. */
static void nominate_from(const struct sched *sched, const struct lane *lane)
{
    struct group *first = first_fitting(sched, lane, &sched->booked, NEVER, PRIORITY_LIMIT);
    nominate(sched, first);
    if (!first || lane->user->nominee == first)
        return;
    for (size_t binding = 0; binding <= sched->n_reservations; binding++) {
        nominate_within(sched, lane, binding, NEVER);
        nominate_within(sched, lane, binding, NEVER - 1); /* any job that has a limit */
        for (size_t i = 0; i < binding; i++)
            if (sched->reservations[i].at != NEVER)
                nominate_within(sched, lane, binding, sched->reservations[i].at - sched->now);
    }
}

/* Each user's own first, then the first among those: a priority means nothing between users. */
static struct group *first_allowed(const struct sched *sched)
{
    for (size_t i = 0; i < sched->n_reservations; i++) {
        const struct job *holder = map_find_id(&sched->jobs, sched->reservations[i].id);
        nominate(sched, holder->group);
    }
    for (const struct lane *lane = sched->waiting_lanes; lane; lane = lane->next) {
        nominate(sched, limit_senior(sched, lane->user));
        nominate_from(sched, lane);
    }
    struct group *best = NULL;
    for (const struct lane *lane = sched->waiting_lanes; lane; lane = lane->next) {
        struct group *group = TAKE(lane->user->nominee);
        if (group && (!best || order_before(sched, group, best->user, &best->rank)))
            best = group;
    }
    return best;
}

/* Re-ranks the groups whose time has come. */
static void age_groups(struct sched *sched)
{
    int64_t due[VECTOR_MAX];
    tree_no_bounds(sched, due);
    due[sched->n_demands + KEY_DUE] = sched->now;
    MAP_FOREACH(struct lane, lane, &sched->lanes)
        for (struct group *group; (group = tree_first_within(sched, lane, due));)
            group_requeue(sched, group);
}

static int64_t next_change(const struct sched *sched)
{
    int64_t next = reserve_next_change(sched);
    for (const struct lane *lane = sched->waiting_lanes; lane; lane = lane->next)
        next = MIN(next, lane->root->least[sched->n_demands + KEY_DUE]);
    return next;
}

void pass_run(struct sched *sched)
{
    batch_admit(sched);
    age_groups(sched);
    while (!script_rules(sched)) {
        limit_plan(sched);
        reserve_plan(sched);
        struct group *group = first_allowed(sched);
        if (!group)
            break;
        bool started = pass_try_start(sched, group->ready.jobs[0]);
        assert(started);
    }
    cores_settle(sched);
    emit(sched, (struct action){ .kind = ACTION_WAKE,
                                 .time = script_rules(sched) ? NEVER : next_change(sched) });
}
