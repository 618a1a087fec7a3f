#include "sched/order.h"

#include "base/units.h"
#include "sched/share.h"
#include "sched/turns.h"

/* Waiting this long counts as much as a length that is shorter by 1. */
enum { AGEING_DIVISOR = 10 };
/* Between users who are not ahead, holding the whole machine counts as a job this much longer. */
#define WHOLE_SHARE_MS (2 * HOUR_MS)

struct rank order_rank(const struct sched *sched, const struct job *job)
{
    if (sched->settings.order_by_arrival)
        return (struct rank){ NEVER, 0, job->submitted_at, job->id };
    const struct group *group = job->group;
    /* Sorts like length - waited / AGEING_DIVISOR, since the present is the same for all. */
    return (struct rank){ NEVER, -group->standing.priority,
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

static bool priorities_compare(const struct sched *sched, const struct party *a,
                               const struct party *b)
{
    return a == b || (sched->settings.preemption.by_priority && a->key.branch == b->key.branch);
}

/* Between two users of one project, with equal priorities and no seniority. */
static bool rival_before(const struct sched *sched, struct contender a, struct contender b)
{
    double own = turns_share(sched, a.party->key.user),
           other = turns_share(sched, b.party->key.user);
    if (a.party->ahead != b.party->ahead)
        return b.party->ahead;
    if (a.party->ahead && own != other)
        return own < other;
    a.rank.urgency += (int64_t)(own * WHOLE_SHARE_MS) * AGEING_DIVISOR;
    b.rank.urgency += (int64_t)(other * WHOLE_SHARE_MS) * AGEING_DIVISOR;
    return order_rank_before(&a.rank, &b.rank);
}

bool order_before(const struct sched *sched, const struct contender *a, const struct contender *b)
{
    struct rank own = a->rank, other = b->rank;
    const struct party_key *ours = &a->party->key, *theirs = &b->party->key;
    if (a->tier != b->tier)
        return a->tier < b->tier;
    if (!priorities_compare(sched, a->party, b->party))
        own.priority = other.priority = 0;
    if (a->party == b->party || own.senior_since != NEVER || other.senior_since != NEVER ||
        own.priority != other.priority || sched->settings.order_by_arrival)
        return order_rank_before(&own, &other);
    if (ours->branch != theirs->branch)
        return share_before(ours->branch, theirs->branch);
    return rival_before(sched, (struct contender){ a->party, a->tier, own },
                        (struct contender){ b->party, b->tier, other });
}

/* A job with no time limit could hold the room for ever, so fair share and age are not enough. */
bool order_overtakes(const struct sched *sched, const struct group *group, enum tier tier,
                     const struct contender *holder)
{
    if (tier != holder->tier)
        return tier < holder->tier;
    struct contender own = order_contender(group, tier);
    bool entitled = group->needs.time_ms || own.rank.senior_since != NEVER ||
                    (priorities_compare(sched, own.party, holder->party) &&
                     own.rank.priority < holder->rank.priority);
    return entitled && !group->standing.idle && order_before(sched, &own, holder);
}
