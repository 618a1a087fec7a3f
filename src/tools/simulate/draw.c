#include "tools/simulate/draw.h"

#include <assert.h>
#include <string.h>

#include "base/random.h"

static struct order shuffled(size_t count, uint64_t *state)
{
    struct order order = { 0 };
    for (uint32_t i = 0; i < count; i++)
        APPEND(order.items, order.count) = i;
    for (size_t left = order.count; left > 1; left--) {
        size_t other = random_below(state, left);
        uint32_t held = order.items[left - 1];
        order.items[left - 1] = order.items[other];
        order.items[other] = held;
    }
    return order;
}

static void thin_out(const struct cluster *cluster, int64_t excess, uint64_t *state,
                     struct order *arrivals)
{
    while (excess > 0 && arrivals->count) {
        size_t at = random_below(state, arrivals->count--);
        uint32_t *victim = &arrivals->items[at];
        excess -= pod_demand(&cluster->tasks[*victim]);
        memmove(victim, victim + 1, (arrivals->count - at) * sizeof *victim);
    }
}

static int fill_up(const struct cluster *cluster, int64_t room, uint64_t *state,
                   struct order *arrivals, struct error *err)
{
    for (;;) {
        uint32_t row = (uint32_t)random_below(state, cluster->n_tasks);
        room -= pod_demand(&cluster->tasks[row]);
        if (room < 0)
            return 0;
        if (arrivals->count == DRAW_ARRIVALS_MAX)
            return error_set(err, E2BIG,
                             "it takes over %d of these tasks to ask for %d%% of the GPUs; "
                             "use fewer nodes, or tasks that want more",
                             DRAW_ARRIVALS_MAX, DRAW_DEMAND_PERCENT);
        APPEND(arrivals->items, arrivals->count) = row;
    }
}

int draw_make(const struct cluster *cluster, uint64_t seed, struct draw *draw, struct error *err)
{
    assert(cluster->n_tasks);
    uint64_t state = seed;
    draw->nodes = shuffled(cluster->n_nodes, &state);
    draw->arrivals = shuffled(cluster->n_tasks, &state);

    int64_t room = cluster_capacity(cluster) * DRAW_DEMAND_PERCENT / 100;
    for (size_t i = 0; i < cluster->n_tasks; i++)
        room -= pod_demand(&cluster->tasks[i]);
    if (room >= 0)
        return fill_up(cluster, room, &state, &draw->arrivals, err);
    thin_out(cluster, -room, &state, &draw->arrivals);
    return 0;
}

void draw_free(struct draw *draw)
{
    free(draw->nodes.items);
    free(draw->arrivals.items);
    *draw = (struct draw){ 0 };
}
