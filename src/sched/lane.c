#include "sched/lane.h"

#include <string.h>

#include "match/match.h"
#include "sched/fit.h"

enum { FILTERS_REMEMBERED = 1024 };

struct known_filter {
    struct map_entry entry;
    char *key;
    bool *cards;
};

static void add_optional_text(struct strbuf *key, const char *text)
{
    strbuf_puts(key, text ? "+" : "-");
    if (text)
        strbuf_add(key, text, strlen(text) + 1);
}

void lane_filter_key(const struct card_filter *filter, struct strbuf *key)
{
    strbuf_add(key, &filter->mem, sizeof filter->mem);
    add_optional_text(key, filter->model);
    add_optional_text(key, filter->where);
}

void lane_forget_filters(struct sched *sched)
{
    MAP_FOREACH(struct known_filter, known, &sched->filters) {
        map_remove(&sched->filters, known);
        free(known->key);
        free(known->cards);
        free(known);
    }
}

static bool *match_cards(const struct machine *machine, const struct card_filter *filter)
{
    bool *cards = xcalloc(machine->n_cards, sizeof *cards);
    AUTO(matcher_freep) struct matcher *matcher = NULL;
    struct error ignored;
    if (matcher_compile(filter, &matcher, &ignored) == 0)
        for (size_t i = 0; i < machine->n_cards; i++)
            cards[i] = matcher_accepts(matcher, &machine->cards[i]);
    return cards;
}

/* Good until the next call. */
static const bool *accepted_cards(struct sched *sched, const struct card_filter *filter)
{
    AUTO_STRBUF struct strbuf key = { 0 };
    lane_filter_key(filter, &key);
    size_t key_size = key.length;
    struct known_filter *known = map_find(&sched->filters, key.data, key_size);
    if (known)
        return known->cards;
    if (map_count(&sched->filters) >= FILTERS_REMEMBERED)
        lane_forget_filters(sched);
    known = xcalloc(1, sizeof *known);
    known->key = strbuf_take(&key);
    known->cards = match_cards(sched->machine, filter);
    map_add(&sched->filters, known, known->key, key_size);
    return known->cards;
}

static bool may_mix_models(const struct sched *sched, const struct needs *needs,
                           const struct lane *lane)
{
    if (needs->gpus < 2 || needs->gpu_mix)
        return true;
    for (size_t node = lane->first_node; node < lane->end_node; node++)
        if (fit_cards_of_one_model(sched, &sched->idle, lane->cards, node) >= needs->gpus)
            return false;
    return true;
}

static struct party *find_party(struct sched *sched, const struct group *group)
{
    struct party_key key = { group->user, group->branch };
    struct party *party = map_find(&sched->parties, &key, sizeof key);
    if (!party) {
        party = xcalloc(1, sizeof *party);
        party->key = key;
        map_add(&sched->parties, party, &party->key, sizeof key);
    }
    return party;
}

/* An unpartitioned machine is all "default". */
static void find_nodes(const struct machine *machine, const char *partition, size_t *ret_first,
                       size_t *ret_end)
{
    bool anywhere =
        !partition || (!machine->nodes[0].name && strcasecmp(partition, "default") == 0);
    ssize_t node = anywhere ? 0 : machine_find_node(machine, partition);
    *ret_first = (size_t)MAX(node, 0);
    *ret_end = anywhere ? machine->n_nodes : (size_t)(node + 1);
}

bool *lane_usable_cards(struct sched *sched, const struct needs *needs)
{
    const struct machine *machine = sched->machine;
    const bool *accepted = accepted_cards(sched, &needs->filter);
    bool *cards = xcalloc(machine->n_cards, sizeof *cards);
    size_t first, end;
    find_nodes(machine, needs->partition, &first, &end);
    for (const struct node *node = machine->nodes + first; node < machine->nodes + end; node++)
        for (size_t i = node->first_card; i < node->first_card + node->n_cards; i++)
            cards[i] = accepted[i];
    return cards;
}

/* The lane that the group belongs in; the caller owns its cards. */
static struct lane describe_lane(struct sched *sched, const struct group *group)
{
    const struct machine *machine = sched->machine;
    const struct needs *needs = &group->needs;
    struct lane lane = { .user = group->user,
                         .party = find_party(sched, group),
                         .firm = group->standing.firm,
                         .backing_off = group->standing.backing_off };
    find_nodes(machine, needs->partition, &lane.first_node, &lane.end_node);
    lane.cards = needs->gpus ? xmemdup(accepted_cards(sched, &needs->filter),
                                       machine->n_cards * sizeof(bool))
                             : xcalloc(machine->n_cards, sizeof(bool));
    lane.mixed = may_mix_models(sched, needs, &lane);
    return lane;
}

void lane_join(struct sched *sched, struct group *group)
{
    struct lane wanted = describe_lane(sched, group);
    const int64_t numbers[] = { group->user->id,
                                group->branch - sched->branches,
                                wanted.firm,
                                wanted.backing_off,
                                wanted.mixed,
                                (int64_t)wanted.first_node,
                                (int64_t)wanted.end_node };
    AUTO_STRBUF struct strbuf key = { 0 };
    strbuf_add(&key, numbers, sizeof numbers);
    strbuf_add(&key, wanted.cards, sched->machine->n_cards * sizeof(bool));

    /* Each lane has one claim to a reservation, so jobs that may wait for other things are apart.
     */
    strbuf_puts(&key, group->needs.scratch ? "+" : "-");
    for (size_t i = 0; i < group->needs.n_uses; i++)
        strbuf_add(&key, group->needs.uses[i].name, strlen(group->needs.uses[i].name) + 1);

    struct lane *lane = map_find(&sched->lanes, key.data, key.length);
    if (lane) {
        free(wanted.cards);
    } else {
        lane = xmemdup(&wanted, sizeof wanted);
        lane->key = xmemdup(key.data, key.length);
        lane->fences = xcalloc(TIER_COUNT * sched->n_dimensions, sizeof *lane->fences);
        map_add(&sched->lanes, lane, lane->key, key.length);
    }
    lane->n_groups++;
    group->lane = lane;
}

void lane_leave(struct sched *sched, struct group *group)
{
    struct lane *lane = TAKE(group->lane);
    if (--lane->n_groups)
        return;
    map_remove(&sched->lanes, lane);
    free(lane->key);
    free(lane->cards);
    free(lane->fences);
    free(lane);
}
