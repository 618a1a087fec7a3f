/* A pass takes one step at a time, the most urgent first, until nothing more can start. */
#include "sched/core/core.h"

bool pass_try_start(struct sched *sched, struct job *job)
{
    if (job_is_outdated(sched, job) && !job->claim) {
        regroup_outdated(sched, job);
        return true;
    }
    struct ledger ledger;
    if (!select_allows_any(sched, job->group, &ledger))
        return false;
    job = claim_yield(sched, job);
    job_start(sched, job, &ledger);
    reserve_note_start(sched, job->run);
    ledger_free(&ledger);
    return true;
}

/* Each of these steps does one thing at most, and returns whether it did. */
static bool start_first(struct sched *sched, enum tier tier)
{
    struct job *job = select_next(sched, tier);
    bool started = job && pass_try_start(sched, job);
    assert(started || !job);
    return started;
}

static bool start_in_booking(struct sched *sched)
{
    struct job *job = inside_next(sched);
    return job && pass_try_start(sched, job);
}

static bool resume_first(struct sched *sched)
{
    struct job *job = pause_next_to_resume(sched);
    if (job)
        job_resume(sched, job);
    return job != NULL;
}

static bool preempt_for_first(struct sched *sched, enum right right)
{
    AUTO(preempt_plan_free) struct preempt_plan plan = { 0 };
    if (!reclaim_for_first(sched, right, &plan))
        return false;
    /* It is better to borrow idle cards of another model than to lose somebody's work. */
    if (!pass_try_start(sched, plan.job))
        claim_carry_out(sched, &plan);
    return true;
}

static bool preempt_for_paused(struct sched *sched, enum right right)
{
    AUTO(preempt_plan_free) struct preempt_plan plan = { 0 };
    return reclaim_for_paused(sched, right, &plan) && claim_carry_out(sched, &plan);
}

static bool preempt_for_reservations(struct sched *sched)
{
    AUTO(preempt_plan_free) struct preempt_plan plan = { 0 };
    return reclaim_for_reservations(sched, &plan) && claim_carry_out(sched, &plan);
}

/* Jobs that were paused need no pick from a policy script. */
static bool serve_paused(struct sched *sched)
{
    return resume_first(sched) || preempt_for_paused(sched, RIGHT_DEPARTMENT) ||
           preempt_for_paused(sched, RIGHT_SHARE) || preempt_for_paused(sched, RIGHT_PRIORITY);
}

/* Borrowers preempt before any of them starts, or one might start only to become a victim. */
static bool serve_borrowers(struct sched *sched)
{
    return preempt_for_first(sched, RIGHT_DEPARTMENT) || preempt_for_first(sched, RIGHT_SHARE) ||
           preempt_for_first(sched, RIGHT_PRIORITY) || start_first(sched, TIER_BORROWING) ||
           preempt_for_reservations(sched);
}

/* Does the one thing that is most due, if there is any. */
static bool take_step(struct sched *sched)
{
    order_plan(sched);
    price_plan(sched);
    if (preempt_for_paused(sched, RIGHT_QUOTA))
        return true;
    if (policy_script_decides(sched))
        return start_in_booking(sched) || claim_start_elsewhere(sched) || serve_paused(sched);
    limit_plan(sched);
    reserve_plan(sched);
    return start_in_booking(sched) || claim_start_elsewhere(sched) ||
           start_first(sched, TIER_WITHIN) || preempt_for_first(sched, RIGHT_QUOTA) ||
           serve_paused(sched) || (sched->quota->enabled && serve_borrowers(sched));
}

static int64_t next_change(const struct sched *sched)
{
    int64_t next = MIN(claim_next_change(sched), backoff_next_change(sched));
    next = MIN(next, MIN(begin_next_change(sched), conditions_next_change(sched)));
    next = MIN(next, sched->agenda->next_edge);
    if (sched->quota->enabled && (sched->queue->waiting_lanes || sched->place->n_paused))
        next = MIN(MIN(next, last_tick(sched) + TICK_MS),
                   MIN(rights_next_change(sched), pause_next_change(sched)));
    if (policy_script_decides(sched))
        return next;
    next = MIN(next, reserve_next_change(sched));
    for (const struct lane *lane = sched->queue->waiting_lanes; lane; lane = lane->next)
        next = MIN(next, lane->root->least[sched->n_demands + KEY_DUE]);
    return next;
}

/* Takes up to a slice of steps. Returns whether none is left to take. */
static bool take_steps(struct sched *sched)
{
    for (size_t i = 0; i < SLICE_JOBS; i++) {
        claim_settle(sched);
        if (!take_step(sched) && !turns_count(sched))
            return true;
    }
    return false;
}

void pass_run(struct sched *sched)
{
    bookings_mend(sched);
    job_cancel_doomed(sched);
    regroup_slice(sched);
    backoff_expire(sched, job_regroup);
    begin_release(sched);
    conditions_expire(sched);
    batch_admit(sched);
    bool backlog = fifo_count(&sched->queue->changed_similar) ||
                   fifo_count(&sched->queue->unswept) || fifo_count(&sched->queue->to_recheck) ||
                   fifo_count(&sched->queue->outbound) > SLICE_JOBS;
    remote_send_ready(sched);
    /* A start may be what another job awaits. */
    bool finished =
        queue_age_groups(sched) && take_steps(sched) && !backlog && !batch_has_backlog(sched);
    cores_settle(sched);
    memo_save(sched);
    emit(sched,
         (struct action){ .kind = ACTION_WAKE,
                          .time = finished ? MAX(next_change(sched), sched->now) : sched->now });
}

static void follow_pick(struct sched *sched, const struct pick *pick)
{
    struct job *job = jobs_find(sched, pick->id);
    if (!job || !job->group->queued || !heap_has(&job->group->ready, job) ||
        map_find_id(&sched->queue->notes, pick->id))
        return;
    AUTO(preempt_plan_free) struct preempt_plan plan = { 0 };
    if (pick->picked && (pass_try_start(sched, job) ||
                         (reclaim_for_pick(sched, job, &plan) && claim_carry_out(sched, &plan)))) {
        claim_settle(sched);
        return;
    }
    policy_add_note(sched, pick);
    if (pick->picked && !job->group->traits.speculative &&
        sched->now - job->ready_since >= sched->settings.timing.patience_ms)
        reserve_for(sched, job);
}

void pass_follow_verdict(struct sched *sched, const struct verdict *verdict)
{
    if (!sched->settings.picks_needed)
        return;
    policy_begin(sched, verdict);
    if (sched->queue->fall_back)
        return;
    reserve_clear_for_plan(sched);
    for (size_t i = 0; i < verdict->count; i++)
        follow_pick(sched, &verdict->picks[i]);
    reserve_finish(sched);
}
