#include "sched/pass.h"

#include "sched/fit.h"
#include "sched/lifecycle.h"
#include "sched/order.h"
#include "sched/tree.h"

static void nominate(const struct sched *sched, const struct lane *lane)
{
    struct user *user = lane->user;
    int64_t room[DEMANDS_MAX];
    for (size_t node = 0; node < sched->machine->n_nodes; node++) {
        fit_room(sched, &sched->booked, lane, node, room);
        struct group *group = tree_first_within(sched, lane, room);
        if (group && (!user->nominee || order_rank_before(&group->rank, &user->nominee->rank)))
            user->nominee = group;
    }
}

/* Each user's own first, then the first among those: a priority means nothing between users. */
static struct group *first_that_fits(const struct sched *sched)
{
    for (const struct lane *lane = sched->waiting_lanes; lane; lane = lane->next)
        nominate(sched, lane);
    struct group *best = NULL;
    for (const struct lane *lane = sched->waiting_lanes; lane; lane = lane->next) {
        struct group *group = TAKE(lane->user->nominee);
        if (group && (!best || order_user_before(sched, group, best)))
            best = group;
    }
    return best;
}

void pass_run(struct sched *sched, int64_t now)
{
    for (struct group *group; (group = first_that_fits(sched));)
        job_start(sched, group->ready[0], now);
}
