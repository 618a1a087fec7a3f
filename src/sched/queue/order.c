/* Of the jobs that fit, which goes first.
 *
 * Strict round robin would put a user's short job behind everybody else's long ones, merely
 * because they have another running. So users compete by the length of their jobs, until one is
 * "ahead": they have more than the mean of those who wait in their project, and an equal part of
 * the whole machine. What this order still leaves unfair, calendar/turns.c puts right. */
#include <math.h>

#include "sched/queue/private.h"

/* Waiting this long counts as much as a length that is shorter by 1. */
enum { AGEING_DIVISOR = 10 };
/* Between users who are not ahead, holding the whole machine counts as a job this much longer, and
 * so does having had it lately.
 */
#define WHOLE_SHARE_MS (2 * HOUR_MS)

static double part_of(int64_t amount, int64_t total)
{
    return total ? (double)amount / (double)total : 0;
}

double dominant_share(const struct sched *sched, const int64_t *amounts, int64_t card_fractions)
{
    double cpus = part_of(amounts[RESOURCE_CPU], sched->quota->totals[RESOURCE_CPU]);
    double mem = part_of(amounts[RESOURCE_MEM], sched->quota->totals[RESOURCE_MEM]);
    double cards = part_of(card_fractions, (int64_t)sched->machine->n_cards * WHOLE_CARD);
    return MAX(cpus, MAX(mem, cards));
}

static double share_held(const struct sched *sched, const struct user *user)
{
    return dominant_share(sched, user->allocated, user->card_fractions);
}

static struct competitors *competitors_in(const struct sched *sched, const struct lane *lane)
{
    return &sched->queue->competitors[lane->branch - sched->quota->branches];
}

static void count_competitors(struct sched *sched)
{
    for (const struct lane *lane = own(sched)->waiting_lanes; lane; lane = lane->next) {
        lane->member->counted = false;
        *competitors_in(sched, lane) = (struct competitors){ 0 };
    }
    for (const struct lane *lane = own(sched)->waiting_lanes; lane; lane = lane->next) {
        struct competitors *competitors = competitors_in(sched, lane);
        if (lane->member->counted)
            continue;
        lane->member->counted = true;
        competitors->count++;
        competitors->shares += share_held(sched, lane->user);
    }
}

void order_plan(struct sched *sched)
{
    const double slack = 1e-9; /* for what division has lost */
    share_plan(sched);
    count_competitors(sched);
    for (const struct lane *lane = own(sched)->waiting_lanes; lane; lane = lane->next) {
        struct member *member = lane->member;
        const struct competitors *competitors = competitors_in(sched, lane);
        double if_all_had_as_much = share_held(sched, lane->user) * competitors->count;
        member->ahead =
            if_all_had_as_much > competitors->shares + slack && if_all_had_as_much >= 1 - slack;
    }
}

int64_t order_waiting_since(const struct group *group)
{
    return MAX(group->ready.jobs[0]->ready_since, group->served_at);
}

struct rank order_rank(const struct sched *sched, const struct job *job)
{
    if (sched->settings.order_by_arrival)
        return (struct rank){ NEVER, 0, job->submitted_at, job->id };
    const struct group *group = job->group;
    /* History alone is too often wrong, so the time limit counts as much. */
    double length_ms =
        sqrt((double)group->likely_ms * (double)MIN(group_nominal_limit(group), DAY_MS));
    if (!history_can_rank(group))
        length_ms = DAY_MS;
    /* Sorts like length - waited / AGEING_DIVISOR, since the present is the same for all. A backlog
     * has no age of its own: that counts from when its last job started. */
    return (struct rank){ NEVER, -group->traits.priority,
                          llround(length_ms) * AGEING_DIVISOR +
                              MAX(job->ready_since, group->served_at),
                          job->id };
}

bool order_rank_before(const struct rank *a, const struct rank *b)
{
    if (a->senior_since != b->senior_since)
        return a->senior_since < b->senior_since;
    if (a->priority != b->priority)
        return a->priority < b->priority;
    return a->urgency != b->urgency ? a->urgency < b->urgency : a->id < b->id;
}

static bool priorities_compare(const struct sched *sched, const struct member *a,
                               const struct member *b)
{
    return a == b || (sched->settings.preemption.by_priority && a->key.branch == b->key.branch);
}

/* Between two users of one project, with equal priorities and no seniority. */
static bool competitor_before(const struct sched *sched, struct contender a, struct contender b)
{
    const struct user *ours = a.member->key.user, *theirs = b.member->key.user;
    double own = share_held(sched, ours), other = share_held(sched, theirs);
    if (a.member->ahead != b.member->ahead)
        return b.member->ahead;
    if (a.member->ahead && own != other)
        return own < other;
    a.rank.urgency +=
        llround((own + history_recent_share(sched, ours)) * WHOLE_SHARE_MS) * AGEING_DIVISOR;
    b.rank.urgency +=
        llround((other + history_recent_share(sched, theirs)) * WHOLE_SHARE_MS) * AGEING_DIVISOR;
    return order_rank_before(&a.rank, &b.rank);
}

bool order_before(const struct sched *sched, const struct contender *a, const struct contender *b)
{
    struct rank own = a->rank, other = b->rank;
    const struct member_key *ours = &a->member->key, *theirs = &b->member->key;
    if (a->tier != b->tier)
        return a->tier < b->tier;
    if (!priorities_compare(sched, a->member, b->member))
        own.priority = other.priority = 0;
    if (a->member == b->member || own.senior_since != NEVER || other.senior_since != NEVER ||
        own.priority != other.priority || sched->settings.order_by_arrival)
        return order_rank_before(&own, &other);
    if (ours->branch != theirs->branch)
        return share_before(ours->branch, theirs->branch);
    return competitor_before(sched, (struct contender){ a->member, a->tier, own },
                             (struct contender){ b->member, b->tier, other });
}

bool order_by_priority(const struct sched *sched, const struct contender *a,
                       const struct contender *b)
{
    return priorities_compare(sched, a->member, b->member) && a->rank.priority < b->rank.priority;
}
