#include "sched/pass.h"

#include "sched/fit.h"
#include "sched/lifecycle.h"
#include "sched/order.h"
#include "sched/tree.h"

static struct group *first_that_fits(const struct sched *sched)
{
    struct group *best = NULL;
    int64_t room[DEMANDS_MAX];
    for (const struct lane *lane = sched->waiting_lanes; lane; lane = lane->next) {
        for (size_t node = 0; node < sched->machine->n_nodes; node++) {
            fit_room(sched, &sched->booked, lane, node, room);
            struct group *group = tree_first_within(sched, lane, room);
            if (group && (!best || order_group_before(sched, group, best)))
                best = group;
        }
    }
    return best;
}

void pass_run(struct sched *sched, int64_t now)
{
    for (struct group *group; (group = first_that_fits(sched));)
        job_start(sched, group->ready[0], now);
}
