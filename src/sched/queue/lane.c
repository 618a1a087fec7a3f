/* Finds the lane that a group belongs in. */
#include "sched/queue/private.h"

static bool may_mix_models(const struct sched *sched, const struct needs *needs,
                           const struct lane *lane)
{
    if (needs->gpus < 2 || needs->gpu_mix)
        return true;
    for (size_t node = lane->first_node; node < lane->end_node; node++)
        if (!lane_is_barred(lane, node) &&
            fit_cards_of_one_model(sched, &sched->place->idle, lane->cards, node) >= needs->gpus)
            return false;
    return true;
}

static struct member *find_member(struct sched *sched, const struct group *group)
{
    struct member_key key = { group->user, group->branch };
    struct member *member = map_find(&own(sched)->members, &key, sizeof key);
    if (!member) {
        member = xcalloc(1, sizeof *member);
        member->key = key;
        map_add(&own(sched)->members, member, &member->key, sizeof key);
    }
    return member;
}

/* Jobs of a sixteenth of the machine or less are all alike small. */
enum { SIZE_CLASS_MAX = 4 };

static int size_class(const struct sched *sched, const struct needs *needs, const struct lane *lane)
{
    double part = 0, cards = 0, cpus = 0, mem = 0;
    for (size_t at = lane->first_node; at < lane->end_node; at++) {
        if (lane_is_barred(lane, at))
            continue;
        const struct node *node = &sched->machine->nodes[at];
        int usable = 0;
        for (size_t i = 0; needs->gpus && i < node->n_cards; i++)
            usable += lane->cards[node->first_card + i];
        cards = MAX(cards, usable);
        cpus = MAX(cpus, (double)node->cpu_milli);
        mem = MAX(mem, (double)node->mem);
    }
    if (cards > 0 && !needs_share(needs))
        part = (double)needs->gpus / cards;
    part =
        MAX(part, MAX((double)needs->cpu_milli / MAX(cpus, 1), (double)needs->mem / MAX(mem, 1)));
    int halvings = 0;
    while (halvings < SIZE_CLASS_MAX && part * (2 << halvings) <= 1)
        halvings++;
    return sched->settings.order_by_arrival ? 0 : halvings;
}

static void bar_nodes(const struct machine *machine, const struct needs *needs, struct lane *lane)
{
    for (size_t at = lane->first_node; at < lane->end_node; at++) {
        if (node_allows_time(&machine->nodes[at], needs->time_ms) &&
            node_admits(&machine->nodes[at], &lane->user->standing, needs->partition))
            continue;
        lane->barred = lane->barred ?: xcalloc(machine->n_nodes, sizeof(bool));
        lane->barred[at] = true;
    }
}

/* The lane that the group belongs in; the caller owns its arrays. */
static struct lane describe_lane(struct sched *sched, const struct group *group)
{
    const struct machine *machine = sched->machine;
    const struct needs *needs = &group->needs;
    struct lane lane = { .user = group->user,
                         .member = find_member(sched, group),
                         .branch = group->branch,
                         .non_preemptible = group->traits.non_preemptible,
                         .backing_off = group->traits.backing_off };
    partition_nodes(machine, needs->partition, &lane.first_node, &lane.end_node);
    bar_nodes(machine, needs, &lane);
    lane.cards = needs->gpus ? xmemdup(filter_accepted_cards(sched, &needs->filter),
                                       machine->n_cards * sizeof(bool))
                             : xcalloc(machine->n_cards, sizeof(bool));
    lane.mixed = may_mix_models(sched, needs, &lane);
    lane.size_class = size_class(sched, needs, &lane);
    return lane;
}

void lane_join(struct sched *sched, struct group *group)
{
    struct lane wanted = describe_lane(sched, group);
    const int64_t numbers[] = { group->user->id,
                                group->branch - sched->quota->branches,
                                wanted.non_preemptible,
                                wanted.backing_off,
                                wanted.mixed,
                                wanted.barred != NULL,
                                wanted.size_class,
                                (int64_t)wanted.first_node,
                                (int64_t)wanted.end_node };
    AUTO_STRBUF struct strbuf key = { 0 };
    strbuf_add(&key, numbers, sizeof numbers);
    strbuf_add(&key, wanted.cards, sched->machine->n_cards * sizeof(bool));
    if (wanted.barred)
        strbuf_add(&key, wanted.barred, sched->machine->n_nodes * sizeof(bool));

    /* A lane applies for one reservation, so jobs that use different resources need their own. */
    for (size_t resource = NODE_RESOURCES; resource < RESOURCE_FIRST_COUNTED; resource++)
        strbuf_puts(&key, needs_amount(&group->needs, resource) ? "+" : "-");
    for (size_t i = 0; i < group->needs.n_uses; i++)
        strbuf_add(&key, group->needs.uses[i].name, strlen(group->needs.uses[i].name) + 1);

    struct lane *lane = map_find(&own(sched)->lanes, key.data, key.length);
    if (lane) {
        free(wanted.cards);
        free(wanted.barred);
    } else {
        lane = xmemdup(&wanted, sizeof wanted);
        lane->key = xmemdup(key.data, key.length);
        lane->caps = xcalloc(TIER_COUNT * sched->quota->n_dimensions, sizeof *lane->caps);
        map_add(&own(sched)->lanes, lane, lane->key, key.length);
    }
    lane->n_groups++;
    group->lane = lane;
}

void lane_leave(struct sched *sched, struct group *group)
{
    struct lane *lane = TAKE(group->lane);
    if (--lane->n_groups)
        return;
    map_remove(&own(sched)->lanes, lane);
    free(lane->key);
    free(lane->cards);
    free(lane->barred);
    free(lane->caps);
    free(lane);
}
