#include "sched/order.h"

#include "base/units.h"

/* Jobs with no time limit, or a longer one than this, rank as if they had this one. */
#define HORIZON_MS DAY_MS
/* Waiting this long counts as much as a limit that is shorter by 1. */
enum { AGEING_DIVISOR = 10 };

struct rank order_rank(const struct job *job)
{
    const struct group *group = job->group;
    int64_t length = MIN(group->needs.time_ms ?: HORIZON_MS, HORIZON_MS);
    /* Sorts like length - waited / AGEING_DIVISOR, since the present is the same for all. */
    return (struct rank){ -group->priority, length * AGEING_DIVISOR + job->submitted_at, job->id };
}

bool order_rank_before(const struct rank *a, const struct rank *b)
{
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
    double cpus = part_of(user->cpu_milli, sched->total_cpu_milli);
    double mem = part_of(user->mem, sched->total_mem);
    double cards = part_of(user->card_fractions, (int64_t)sched->machine->n_cards * WHOLE_CARD);
    return MAX(cpus, MAX(mem, cards));
}

bool order_user_before(const struct sched *sched, const struct group *a, const struct group *b)
{
    double share_a = dominant_share(sched, a->user), share_b = dominant_share(sched, b->user);
    if (share_a != share_b)
        return share_a < share_b;
    /* A priority ranks a job among its owner's only. */
    struct rank rank_a = a->rank, rank_b = b->rank;
    rank_a.priority = rank_b.priority = 0;
    return order_rank_before(&rank_a, &rank_b);
}
