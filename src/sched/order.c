#include "sched/order.h"

#include "base/units.h"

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

bool order_before(const struct sched *sched, const struct group *group, const struct user *user,
                  const struct rank *rank)
{
    struct rank own = group->rank, other = *rank;
    if (group->user == user)
        return order_rank_before(&own, &other);
    if (own.senior_since == NEVER && other.senior_since == NEVER &&
        !sched->settings.order_by_arrival) {
        double own_share = dominant_share(sched, group->user), share = dominant_share(sched, user);
        if (own_share != share)
            return own_share < share;
    }
    own.priority = other.priority = 0; /* a priority ranks a job among its owner's only */
    return order_rank_before(&own, &other);
}

/* A job with no time limit could hold the room for ever, so fair share and age are not enough. */
bool order_overtakes(const struct sched *sched, const struct group *group, const struct user *user,
                     const struct rank *rank)
{
    bool entitled = group->needs.time_ms || group->rank.senior_since != NEVER ||
                    (group->user == user && group->rank.priority < rank->priority);
    return entitled && !group->standing.offer && order_before(sched, group, user, rank);
}
