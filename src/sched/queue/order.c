/* Of the jobs that fit, which goes first.
 *
 * Strict round robin would put a user's short job behind everybody else's long ones, merely
 * because they have another running. So users compete by the length of their jobs, until one is
 * "ahead": they have more than the mean of those who wait in their project, and either an equal
 * part of the whole machine or a long streak of starts. Under lasting contention, shares come
 * out equal. */
#include "sched/queue/private.h"

/* Waiting this long counts as much as a length that is shorter by 1. */
enum { AGEING_DIVISOR = 10 };
/* Between users who are not ahead, holding the whole machine counts as a job this much longer. */
#define WHOLE_SHARE_MS (2 * HOUR_MS)

/* This many starts that each leave more of the user's jobs waiting are no longer a burst. */
enum { BURST_STARTS = 8 };

static double part_of(int64_t amount, int64_t total)
{
    return total ? (double)amount / (double)total : 0;
}

/* The user's largest fraction of any one resource. */
static double dominant_share(const struct sched *sched, const struct user *user)
{
    double cpus = part_of(user->allocated[RESOURCE_CPU], sched->quota->totals[RESOURCE_CPU]);
    double mem = part_of(user->allocated[RESOURCE_MEM], sched->quota->totals[RESOURCE_MEM]);
    double cards = part_of(user->card_fractions, (int64_t)sched->machine->n_cards * WHOLE_CARD);
    return MAX(cpus, MAX(mem, cards));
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
        competitors->shares += dominant_share(sched, lane->user);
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
        double if_all_had_as_much = dominant_share(sched, lane->user) * competitors->count;
        member->ahead = if_all_had_as_much > competitors->shares + slack &&
                        (if_all_had_as_much >= 1 - slack || member->streak >= BURST_STARTS);
    }
}

void order_note_start(struct sched *sched, const struct job *job)
{
    struct member *member = job->group->lane->member;
    const struct lane *lane = own(sched)->waiting_lanes;
    while (lane && lane->member != member)
        lane = lane->next;
    member->streak = lane ? member->streak + 1 : 0;
}

struct rank order_rank(const struct sched *sched, const struct job *job)
{
    if (sched->settings.order_by_arrival)
        return (struct rank){ NEVER, 0, job->submitted_at, job->id };
    const struct group *group = job->group;
    /* Sorts like length - waited / AGEING_DIVISOR, since the present is the same for all. */
    return (struct rank){ NEVER, -group->traits.priority,
                          group->length_ms * AGEING_DIVISOR + job->submitted_at, job->id };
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
    double own = dominant_share(sched, a.member->key.user),
           other = dominant_share(sched, b.member->key.user);
    if (a.member->ahead != b.member->ahead)
        return b.member->ahead;
    if (a.member->ahead && own != other)
        return own < other;
    a.rank.urgency += (int64_t)(own * WHOLE_SHARE_MS) * AGEING_DIVISOR;
    b.rank.urgency += (int64_t)(other * WHOLE_SHARE_MS) * AGEING_DIVISOR;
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

/* A job with no time limit could hold the room for ever, so fair share and age are not enough. */
bool order_overtakes(const struct sched *sched, const struct group *group, enum tier tier,
                     const struct contender *holder)
{
    if (tier != holder->tier)
        return tier < holder->tier;
    struct contender own = order_contender(group, tier);
    bool entitled = group->needs.time_ms || own.rank.senior_since != NEVER ||
                    (priorities_compare(sched, own.member, holder->member) &&
                     own.rank.priority < holder->rank.priority);
    return entitled && !group->traits.speculative && order_before(sched, &own, holder);
}
