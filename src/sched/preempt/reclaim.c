/* Finds the waiting or paused job that preemption should help first. */
#include "sched/preempt/preempt.h"

/* Of one lane's groups that look as if they could be helped, so many are tried in a pass. */
enum { TRIES_IN_A_LANE = 32 };

static enum tier tier_of(enum right right)
{
    return right == RIGHT_QUOTA ? TIER_WITHIN : TIER_BORROWING;
}

static bool is_in_force(const struct sched *sched, enum right right)
{
    return sched->quota->enabled &&
           (right != RIGHT_PRIORITY || sched->settings.preemption.by_priority);
}

static void mark_victim(const struct sched *sched, const struct victim *victim, bool taken)
{
    *(victim->pause ? &victim->run->paused : &victim->run->evicted) = taken;
    agenda_forget_weights(sched);
}

/* Nothing says when a paused job will end. So one that would then hold booked room, and does not
 * yet, is evicted instead. Returns whether the plan then leaves every booking its room. */
static bool heed_bookings(const struct sched *sched, struct preempt_plan *plan, int64_t end)
{
    bool clear = true;
    if (!sched->agenda->n_steps)
        return true;
    for (struct victim *it = plan->victims; it != plan->victims + plan->n_victims; it++) {
        if (it->pause && agenda_obstacle(sched, it->run, NEVER, LEAVERS_ARE_GONE) &&
            !agenda_obstacle(sched, it->run, agenda_end_of_run(sched, it->run), LEAVERS_ARE_GONE)) {
            it->pause = false;
            clear &= !plan->job->run;
        }
        mark_victim(sched, it, true);
    }
    plan->place.job = plan->job;
    if (!plan->job->run)
        clear = !agenda_obstacle(sched, &plan->place, end, RUN_IS_NEW | LEAVERS_ARE_GONE);
    for (struct victim *it = plan->victims; it != plan->victims + plan->n_victims; it++)
        mark_victim(sched, it, false);
    return clear;
}

/* Takes the room of the bookings before `amounts_end` as if they were all under way. */
static bool choose_victims(struct sched *sched, struct job *job, enum right right, size_t binding,
                           int64_t amounts_end, struct preempt_plan *ret)
{
    /* It starts once its victims have had their grace. */
    int64_t end = end_of_job(sched, job->group, sched->now + sched->settings.grace_ms);
    AUTO(ledger_free) struct ledger base, booked;
    reserve_only_ledger(sched, binding, group_run_time(job->group), &base);
    ledger_copy(sched, &booked, &sched->place->booked);
    agenda_add_room(sched, &booked, MIN(amounts_end, end), end, +1);
    ledger_raise_to(&base, &booked);
    ledger_apply_claims(sched, &base);
    return victims_choose(sched, job, right, &base, ret) && heed_bookings(sched, ret, end);
}

static bool make_plan(struct sched *sched, struct job *job, enum right right, enum tier tier,
                      struct preempt_plan *ret)
{
    const struct group *group = job->group;
    if (!is_in_force(sched, right) || group->traits.speculative ||
        (group->traits.backing_off && right != RIGHT_QUOTA) || !limit_allows(sched, group))
        return false;
    size_t binding = reserve_binding(sched, group, tier);
    /* Jobs that end before a booking are not in its way, so fewer victims may do. */
    bool found = choose_victims(sched, job, right, binding, sched->now, ret) ||
                 (sched->agenda->n_steps && choose_victims(sched, job, right, binding, NEVER, ret));
    /* With no victims, it claims what those who are already leaving will free, unless a
     * reservation may be counting on that. */
    return found &&
           (ret->n_victims || (right == RIGHT_QUOTA && sched->place->n_leaving && !binding));
}

/* What the lane's jobs could get if every run within reach went. False if that is no more than now.
 */
static bool bound_by_best_case(const struct sched *sched, const struct lane *lane, enum right right,
                               int64_t *bounds)
{
    const struct branch *project = lane->branch;
    int64_t caps[DIMENSIONS_MAX];
    quota_no_caps(sched, caps);
    rights_cap(sched, project, right, caps);
    if (lane->non_preemptible)
        quota_cap_non_preemptible(sched, project, caps);
    struct ledger empty = ledger_capped(&sched->place->drained, caps);
    tree_no_bounds(sched, bounds);
    fit_most_room(sched, &empty, lane, bounds);
    if (!tree_first_within(sched, lane, bounds))
        return false;

    AUTO(ledger_free) struct ledger best_case;
    ledger_after_claims(sched, &best_case);
    bool any = right == RIGHT_QUOTA && sched->place->n_leaving;
    for (const struct run *run = sched->place->runs; run; run = run->next) {
        if (rights_may_reach(sched, project, right, run)) {
            ledger_book(sched, &best_case, run, -1);
            any = true;
        }
    }
    best_case.caps = caps;
    fit_most_room(sched, &best_case, lane, bounds);
    limit_bound(sched, lane, bounds);
    return any;
}

static bool goes_before(const struct sched *sched, const struct group *group,
                        const struct group *other)
{
    struct contender ours = order_contender(group, TIER_WITHIN),
                     theirs = order_contender(other, TIER_WITHIN);
    return order_before(sched, &ours, &theirs);
}

static void consider(struct sched *sched, struct group *group, enum right right,
                     struct preempt_plan *best)
{
    struct preempt_plan plan = { 0 };
    /* A borrower that has room needs no victims, and starts in the ordinary order. */
    bool helped = (right == RIGHT_QUOTA || !select_allows(sched, group, TIER_BORROWING, NULL)) &&
                  make_plan(sched, group->ready.jobs[0], right, tier_of(right), &plan);
    preempt_plan_free(helped ? best : &plan);
    if (helped)
        *best = plan;
}

static void search_lane(struct sched *sched, const struct lane *lane, enum right right,
                        struct preempt_plan *best)
{
    int64_t bounds[VECTOR_MAX];
    struct group *senior = limit_senior(sched, lane->user), *group = NULL;
    if (senior && senior->lane == lane &&
        (!best->job || goes_before(sched, senior, best->job->group)))
        consider(sched, senior, right, best);
    if (!bound_by_best_case(sched, lane, right, bounds))
        return;
    for (int tries = 0; tries < TRIES_IN_A_LANE; tries++) {
        group = tree_next_within(sched, lane, bounds, group);
        if (!group || (best->job && !goes_before(sched, group, best->job->group)))
            return;
        consider(sched, group, right, best);
    }
}

bool reclaim_for_first(struct sched *sched, enum right right, struct preempt_plan *ret)
{
    for (const struct lane *lane = sched->queue->waiting_lanes; lane && is_in_force(sched, right);
         lane = lane->next)
        search_lane(sched, lane, right, ret);
    return ret->job != NULL;
}

static bool plan_to_resume(struct sched *sched, const struct run *run, enum right right,
                           struct ledger *base, struct preempt_plan *ret)
{
    int64_t end = pause_end_if_resumed(sched, run);
    agenda_add_room(sched, base, end, end, +1);
    bool found =
        victims_choose(sched, run->job, right, base, ret) && heed_bookings(sched, ret, end);
    agenda_add_room(sched, base, end, end, -1);
    return found;
}

bool reclaim_for_paused(struct sched *sched, enum right right, struct preempt_plan *ret)
{
    if (!sched->place->n_paused || !is_in_force(sched, right))
        return false;
    AUTO(ledger_free) struct ledger base;
    ledger_after_claims(sched, &base);
    ledger_raise_to(&base, &sched->place->booked);
    for (struct run *run = sched->place->runs; run; run = run->next)
        if (run_awaits_resume(run) && plan_to_resume(sched, run, right, &base, ret) &&
            (right == RIGHT_QUOTA || ret->n_victims))
            return true;
    return false;
}

bool reclaim_for_reservations(struct sched *sched, struct preempt_plan *ret)
{
    for (size_t i = 0; sched->place->n_paused && i < sched->calendar->n_reservations; i++) {
        const struct reservation *reservation = &sched->calendar->reservations[i];
        if (make_plan(sched, jobs_find(sched, reservation->id), RIGHT_RESERVATION,
                      reservation->holder.tier, ret))
            return true;
    }
    return false;
}

static bool plan_by_strongest_right(struct sched *sched, struct job *job, struct preempt_plan *ret)
{
    for (enum right right = RIGHT_QUOTA; right > RIGHT_RESERVATION; right--)
        if (make_plan(sched, job, right, tier_of(right), ret))
            return true;
    return false;
}

bool reclaim_for_pick(struct sched *sched, struct job *job, struct preempt_plan *ret)
{
    order_plan(sched);
    return plan_by_strongest_right(sched, job, ret) ||
           (sched->now - job->ready_since >= sched->settings.timing.patience_ms &&
            make_plan(sched, job, RIGHT_RESERVATION, TIER_BORROWING, ret));
}

bool reclaim_would_help(struct sched *sched, struct job *job)
{
    AUTO(preempt_plan_free) struct preempt_plan plan = { 0 };
    return !policy_script_decides(sched) && job->group->queued &&
           job->group->ready.jobs[0] == job && plan_by_strongest_right(sched, job, &plan) &&
           plan.n_victims > 0;
}
