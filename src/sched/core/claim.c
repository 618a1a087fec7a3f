/* Claims, from the preemption that makes one to the start that uses it. */
#include "sched/core/core.h"

static void announce(struct sched *sched, const struct job *job)
{
    struct grant *copy = NULL;
    if (job->claim) { /* which may be gone before the actions are read */
        const struct grant *grant = &job->claim->grant;
        copy = copy_for_action(sched, &(struct grant){ .n_cards = grant->n_cards }, sizeof *copy);
        copy->node =
            grant->node ? copy_for_action(sched, grant->node, strlen(grant->node) + 1) : NULL;
        copy->cards = copy_for_action(sched, grant->cards, grant->n_cards * sizeof *grant->cards);
    }
    emit(sched, (struct action){ ACTION_CLAIM, job->id, .grant = copy });
}

static struct run *open_claim(struct sched *sched, struct job *job, enum right right)
{
    assert(job->state == JOB_PENDING && !job->claim);
    job->claim = run_open(
        sched, (struct run){ job, .started_at = sched->now, .claim = true, .right = right });
    batch_file_job(sched, job);
    return job->claim;
}

/* Takes the bookings of `place`. */
static void claim_make(struct sched *sched, struct job *job, struct run *place, enum right right)
{
    struct run *claim = open_claim(sched, job, right);
    claim->node = place->node;
    claim->holds = TAKE(place->holds);
    claim->n_holds = place->n_holds;
    place_write_grant(sched, claim);
    run_charge(sched, claim, +1);
    announce(sched, job);
}

bool claim_carry_out(struct sched *sched, struct preempt_plan *plan)
{
    struct job *job = plan->job;
    if (!job->run)
        claim_make(sched, job, &plan->place, plan->right);
    for (const struct victim *it = plan->victims; it != plan->victims + plan->n_victims; it++)
        (it->pause ? job_pause : job_evict)(sched, it->run->job, job->id);
    if (!job->run)
        return true;
    job_resume(sched, job);
    job->run->right = plan->right;
    job->run->epoch = sched->epoch;
    return true;
}

void claim_restore(struct sched *sched, struct job *job, const struct grant *grant)
{
    struct run *claim = open_claim(sched, job, memo_right_of(sched, job->id) ?: RIGHT_QUOTA);
    run_restore_grant(sched, claim, grant);
    run_charge(sched, claim, +1);
}

void claim_drop(struct sched *sched, struct job *job)
{
    struct run *claim = TAKE(job->claim);
    if (!claim)
        return;
    run_charge(sched, claim, -1);
    run_free(sched, claim);
    announce(sched, job);
}

struct job *claim_yield(struct sched *sched, struct job *job)
{
    struct job *oldest = job;
    for (const struct run *claim = sched->place->claims; claim; claim = claim->next)
        if (claim->job->group == job->group && claim->job->id < oldest->id &&
            !claim->job->client_away)
            oldest = claim->job;
    if (oldest == job)
        return job;
    struct run *theirs = oldest->claim;
    oldest->claim = job->claim;
    job->claim = theirs;
    theirs->job = job;
    if (oldest->claim)
        oldest->claim->job = oldest;
    batch_file_job(sched, job);
    announce(sched, job);
    announce(sched, oldest);
    return oldest;
}

/* Whether the claim is within its project's limits now, or with `later`, once its victims have
 * gone. */
static bool is_within_limits(const struct sched *sched, const struct run *claim, bool later)
{
    const struct group *group = claim->job->group;
    int64_t amounts[DIMENSIONS_MAX];
    quota_size_run(sched, claim, amounts);
    for (const struct branch *it = group->branch; it; it = it->parent) {
        for (size_t i = 0; i < sched->quota->n_dimensions; i++) {
            int64_t absent =
                later ? it->tallies[TALLY_LEAVING][i] : it->tallies[TALLY_CLAIMED][i] - amounts[i];
            if (amounts[i] && (quota_limit_left(it, i) + absent < 0 ||
                               (group->traits.non_preemptible &&
                                it->tallies[TALLY_NON_PREEMPTIBLE][i] > quota_of(it, i))))
                return false;
        }
    }
    return true;
}

/* After a reload, its place may be gone or no longer suit the job. */
static bool is_still_placed(const struct sched *sched, const struct run *claim)
{
    const struct lane *lane = claim->job->group->lane;
    const struct node *node = &sched->machine->nodes[claim->node];
    bool placed = claim->node >= lane->first_node && claim->node < lane->end_node &&
                  !lane_is_barred(lane, claim->node) && claim->n_holds == claim->grant.n_cards;
    for (const struct card_hold *it = claim->holds; it != claim->holds + claim->n_holds; it++)
        placed &= lane->cards[it->card] && it->card - node->first_card < node->n_cards &&
                  it->amount == place_amount_of_card(&claim->job->group->needs,
                                                     &sched->machine->cards[it->card]) &&
                  card_family(&sched->place->card_facts[it->card], lane) ==
                      card_family(&sched->place->card_facts[claim->holds->card], lane);
    return placed;
}

static int64_t lapse_time(const struct run *claim)
{
    return claim->job->client_away ? claim->started_at + CLIENT_PATIENCE_MS : NEVER;
}

static bool is_clear_of_bookings(const struct sched *sched, const struct run *claim, int flags)
{
    return !claim->job->group->room &&
           !agenda_obstacle(sched, claim, agenda_end_of_run(sched, claim), flags);
}

static bool holds(struct sched *sched, const struct run *claim)
{
    AUTO(ledger_free) struct ledger later;
    ledger_after_claims(sched, &later);
    ledger_book(sched, &later, claim, -1);
    limit_charge(sched, claim, -1);
    bool user_may = limit_allows_alone(sched, claim->job->group);
    limit_charge(sched, claim, +1);
    return user_may && claim->job->group->can_run && is_still_placed(sched, claim) &&
           ledger_has_room(sched, &later, claim) && is_within_limits(sched, claim, true) &&
           sched->now < lapse_time(claim) && is_clear_of_bookings(sched, claim, LEAVERS_ARE_GONE);
}

static void start_in_place(struct sched *sched, struct job *job)
{
    job = claim_yield(sched, job);
    struct run place = *job->claim;
    place.holds = xmemdup(place.holds, place.n_holds * sizeof *place.holds);
    claim_drop(sched, job);
    job_start_at(sched, job, &place);
}

/* Returns whether the claim is over. */
static bool settle(struct sched *sched, struct run *claim)
{
    struct job *job = claim->job;
    if (!holds(sched, claim)) {
        claim_drop(sched, job);
        batch_file_job(sched, job);
        return true;
    }
    if (job->client_away || !ledger_has_room(sched, &sched->place->booked, claim) ||
        !is_within_limits(sched, claim, false) || !is_clear_of_bookings(sched, claim, 0))
        return false;
    start_in_place(sched, job);
    return true;
}

void claim_settle(struct sched *sched)
{
    for (struct run *claim = sched->place->claims; claim;)
        claim = settle(sched, claim) ? sched->place->claims : claim->next;
}

bool claim_start_elsewhere(struct sched *sched)
{
    for (const struct run *claim = sched->place->claims; claim; claim = claim->next)
        if (!claim->job->client_away && pass_try_start(sched, claim->job))
            return true;
    return false;
}

int64_t claim_next_change(const struct sched *sched)
{
    int64_t next = NEVER;
    for (const struct run *claim = sched->place->claims; claim; claim = claim->next)
        next = MIN(next, lapse_time(claim));
    return next;
}
