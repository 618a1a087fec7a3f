#include "sched/order.h"

#include "base/units.h"
#include "sched/share.h"

/* Jobs with no time limit, or a longer one than this, rank as if they had this one. */
#define HORIZON_MS DAY_MS
/* Waiting this long counts as much as a limit that is shorter by 1. */
enum { AGEING_DIVISOR = 10 };

struct rank order_rank(const struct sched *sched, const struct job *job)
{
    if (sched->settings.order_by_arrival)
        return (struct rank){ NEVER, 0, job->submitted_at, job->id };
    const struct group *group = job->group;
    int64_t length = MIN(group->needs.time_ms ?: HORIZON_MS, HORIZON_MS);
    /* Sorts like length - waited / AGEING_DIVISOR, since the present is the same for all. */
    return (struct rank){ NEVER, -group->standing.priority,
                          length * AGEING_DIVISOR + job->submitted_at, job->id };
}

bool order_rank_before(const struct rank *a, const struct rank *b)
{
    if (a->senior_since != b->senior_since)
        return a->senior_since < b->senior_since;
    if (a->priority != b->priority)
        return a->priority < b->priority;
    return a->urgency != b->urgency ? a->urgency < b->urgency : a->id < b->id;
}

static double part_of(int64_t held, int64_t total)
{
    return total ? (double)held / (double)total : 0;
}

/* The user's largest part of any one resource. */
static double dominant_share(const struct sched *sched, const struct user *user)
{
    double cpus = part_of(user->held[RESOURCE_CPU], sched->total_cpu_milli);
    double mem = part_of(user->held[RESOURCE_MEM], sched->total_mem);
    double cards = part_of(user->card_fractions, (int64_t)sched->machine->n_cards * WHOLE_CARD);
    return MAX(cpus, MAX(mem, cards));
}

static bool priorities_compare(const struct sched *sched, const struct party *a,
                               const struct party *b)
{
    return a == b || (sched->settings.preemption.by_priority && a->key.branch == b->key.branch);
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
    double own_share = dominant_share(sched, ours->user),
           share = dominant_share(sched, theirs->user);
    return own_share != share ? own_share < share : order_rank_before(&own, &other);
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
