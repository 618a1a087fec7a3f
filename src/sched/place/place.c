/* Of the nodes and cards that fit a job, chooses those that other jobs would miss least. */
#include <math.h>

#include "sched/digest.h"
#include "sched/place/private.h"

static int capability(const struct card *card)
{
    return card->capability_major * 100 + card->capability_minor;
}

/* A card's base price says how much jobs not yet seen would miss it. They may ask for any model
 * of the machine by name, by capability or by memory. Each such request adds to the price of the
 * cards that serve it, and adds more the fewer they are. The square root models demand that
 * grows with supply, but more slowly. So a single unusual card is expensive, and so are many big
 * cards beside a few small ones. */
static void price_requests_for(const struct machine *machine, size_t wanted,
                               struct card_facts *facts)
{
    const struct card *cards = machine->cards;
    enum { BY_NAME, BY_CAPABILITY, BY_MEM, WAYS };
    size_t servers[WAYS] = { 0 };
    for (int pricing = 0; pricing <= 1; pricing++) {
        for (size_t i = 0; i < machine->n_cards; i++) {
            bool serves[WAYS] = {
                [BY_NAME] = facts[i].model == wanted,
                [BY_CAPABILITY] = capability(&cards[i]) >= capability(&cards[wanted]),
                [BY_MEM] = card_nominal_mem(&cards[i]) >= card_nominal_mem(&cards[wanted]),
            };
            for (int way = 0; way < WAYS; way++) {
                if (serves[way] && pricing)
                    facts[i].price += 1 / sqrt((double)servers[way]);
                else
                    servers[way] += serves[way];
            }
        }
    }
}

struct card_facts *place_card_facts(const struct machine *machine)
{
    struct card_facts *facts = xcalloc(machine->n_cards, sizeof *facts);
    for (size_t i = 0; i < machine->n_cards; i++) {
        while (!card_same_model(&machine->cards[facts[i].model], &machine->cards[i]))
            facts[i].model++;
        while (machine->cards[facts[i].vendor].vendor != machine->cards[i].vendor)
            facts[i].vendor++;
    }
    for (size_t i = 0; i < machine->n_cards; i++)
        if (facts[i].model == i)
            price_requests_for(machine, i, facts);
    for (size_t i = 0; i < machine->n_cards; i++) {
        const struct card *card = &machine->cards[i];
        facts[i].dimension = dimension_of_card(machine, i);
        facts[i].capacity = card_capacity(card);
        facts[i].single_process = card->single_process;
        const int64_t traits[] = { (int64_t)facts[i].model, (int64_t)facts[i].dimension,
                                   facts[i].capacity, capability(card), card->single_process };
        for (size_t trait = 0; trait < COUNT_OF(traits); trait++)
            facts[i].kind = digest_add(facts[i].kind, traits[trait]);
    }
    return facts;
}

/* Lower is better. */
struct cost {
    int64_t cards_opened; /* on its node, a share fills a card in use before it takes a free one */
    double price;
    int64_t card_left, cpu_left; /* the tightest fit leaves the largest holes elsewhere */
};

struct choice {
    size_t node;
    struct card_hold *holds;
    size_t n_holds;
    struct cost cost;
};

static bool tighter(const struct cost *a, const struct cost *b)
{
    return a->card_left != b->card_left ? a->card_left < b->card_left : a->cpu_left < b->cpu_left;
}

/* Between two cards of a node. */
static bool cheaper(const struct cost *a, const struct cost *b)
{
    if (a->cards_opened != b->cards_opened)
        return a->cards_opened < b->cards_opened;
    return a->price != b->price ? a->price < b->price : tighter(a, b);
}

/* Between two choices, whose prices are sums with errors of rounding. */
static bool beats(const struct cost *a, const struct cost *b)
{
    const double slack = 1e-9;
    return fabs(a->price - b->price) > slack ? a->price < b->price : tighter(a, b);
}

int64_t place_amount_of_card(const struct needs *needs, const struct card *card)
{
    if (needs->share_mem)
        return card_share_amount(card, needs->share_mem);
    return card_fraction_amount(card, needs->share_fraction ?: WHOLE_CARD);
}

struct candidate {
    struct card_hold booking;
    struct cost cost;
};

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    int order = cheaper(&b->cost, &a->cost) - cheaper(&a->cost, &b->cost);
    return order ?: (a->booking.card > b->booking.card) - (a->booking.card < b->booking.card);
}

/* The cards of the node that could each serve the job, cheapest first. */
static size_t list_candidates(const struct sched *sched, const struct ledger *ledger,
                              const struct group *group, const struct node *node,
                              struct candidate *out)
{
    size_t count = 0;
    for (size_t i = node->first_card; i < node->first_card + node->n_cards; i++) {
        int64_t free = ledger_card_free(sched, ledger, i);
        if (!free || !group->lane->cards[i])
            continue;
        int64_t amount = place_amount_of_card(&group->needs, &sched->machine->cards[i]);
        int64_t left = free - amount;
        if (amount <= fit_card_room(sched, ledger, i))
            out[count++] = (struct candidate){
                { i, amount }, { !ledger->cards[i], sched->place->card_facts[i].price, left, 0 }
            };
    }
    qsort(out, count, sizeof *out, compare_candidates);
    return count;
}

/* Takes the job's cards from `candidates` in order: of the first one's family. */
static bool take_cards(const struct sched *sched, const struct ledger *ledger,
                       const struct group *group, const struct candidate *candidates, size_t count,
                       struct choice *choice)
{
    size_t wanted = (size_t)group->needs.gpus;
    size_t family = card_family(&sched->place->card_facts[candidates[0].booking.card], group->lane);
    choice->n_holds = 0;
    choice->cost = (struct cost){ 0 };
    int64_t taken[DIMENSIONS_MAX] = { 0 };
    for (size_t i = 0; i < count && choice->n_holds < wanted; i++) {
        size_t card = candidates[i].booking.card;
        if (card_family(&sched->place->card_facts[card], group->lane) != family)
            continue;
        if (wanted > 1 && ++taken[sched->place->card_facts[card].dimension] >
                              fit_cap_for_card(sched, ledger, card) / WHOLE_CARD)
            continue;
        choice->holds[choice->n_holds++] = candidates[i].booking;
        choice->cost.cards_opened += candidates[i].cost.cards_opened;
        choice->cost.price += candidates[i].cost.price;
        choice->cost.card_left += candidates[i].cost.card_left;
    }
    return choice->n_holds == wanted;
}

static void move_forward(size_t *positions, size_t from, size_t to)
{
    size_t moved = positions[from];
    memmove(positions + to + 1, positions + to, (from - to) * sizeof *positions);
    positions[to] = moved;
}

/* From the first card, adds whichever is nearest to all so far. Returns the sum over every pair. */
static int64_t grow(const struct card *cards, size_t *positions, size_t count, size_t wanted)
{
    int64_t total = 0;
    for (size_t taken = 1; taken < wanted; taken++) {
        size_t nearest = taken;
        int64_t least = INT64_MAX;
        for (size_t i = taken; i < count; i++) {
            int64_t sum = 0;
            for (size_t j = 0; j < taken; j++)
                sum += card_distance(&cards[positions[j]], &cards[positions[i]]);
            nearest = sum < least ? i : nearest;
            least = MIN(least, sum);
        }
        move_forward(positions, nearest, taken);
        total += least;
    }
    return total;
}

/* Moves the `wanted` best connected of these positions in `cards` to the front.
 * Growing from each card in turn is exact for pairs, and finds the boards, switches and sockets
 * that real machines are made of, at a cost that stays small for any number of cards. */
static void connect_cards(const struct card *cards, size_t *positions, size_t count, size_t wanted)
{
    if (wanted < 2 || wanted >= count || !cards[positions[0]].n_distances)
        return;
    size_t size = count * sizeof *positions;
    AUTO_FREE size_t *original = xmemdup(positions, size);
    AUTO_FREE size_t *trial = xmalloc(size);
    int64_t least = INT64_MAX;
    for (size_t seed = 0; seed < count; seed++) {
        memcpy(trial, original, size);
        move_forward(trial, seed, 0);
        int64_t total = grow(cards, trial, count, wanted);
        if (total < least)
            memcpy(positions, trial, size);
        least = MIN(least, total);
    }
}

/* Swaps the chosen cards for better connected ones of the same model, or if models may be mixed,
 * for any that cost no more. */
static void prefer_connected(const struct sched *sched, const struct group *group,
                             const struct candidate *candidates, size_t count,
                             struct choice *choice)
{
    const struct card_facts *costliest =
        &sched->place->card_facts[choice->holds[choice->n_holds - 1].card];
    AUTO_FREE size_t *positions = NULL;
    size_t n_positions = 0;
    for (size_t i = 0; i < count; i++) {
        const struct card_facts *facts = &sched->place->card_facts[candidates[i].booking.card];
        if (card_family(facts, group->lane) == card_family(costliest, group->lane) &&
            facts->price <= costliest->price)
            APPEND(positions, n_positions) = candidates[i].booking.card;
    }
    connect_cards(sched->machine->cards, positions, n_positions, choice->n_holds);
    for (size_t i = 0; i < MIN(n_positions, choice->n_holds); i++)
        choice->holds[i] =
            (struct card_hold){ positions[i], card_capacity(&sched->machine->cards[positions[i]]) };
}

/* A job with no card takes CPUs that the node's free cards would need to be of use. */
static double price_of_stranding(const struct sched *sched, const struct ledger *ledger,
                                 const struct group *group, size_t node)
{
    const struct node *slice = &sched->machine->nodes[node];
    double price = 0;
    for (size_t i = slice->first_card; i < slice->first_card + slice->n_cards; i++)
        price += ledger->cards[i] ? 0 : sched->place->card_facts[i].price;
    int64_t cpu_free = ledger_free_amount(sched, ledger, node, RESOURCE_CPU);
    return price * (double)group->needs.cpu_milli / (double)MAX(cpu_free, 1);
}

/* A node on which a job fits. */
struct site {
    const struct ledger *ledger;
    const struct group *group;
    size_t node;
    double worth; /* its priced room as it is */
};

/* Base prices weigh as much as a number of arrivals: the square root of the number of cards, but
 * never so few that one request for a common model would send other jobs to a rare one. */
static double cards_per_unseen_job(const struct sched *sched)
{
    enum { UNSEEN_JOBS_MIN = 32 };
    double cards = (double)MAX(sched->machine->n_cards, 1);
    return MIN(sqrt(cards), cards / UNSEEN_JOBS_MIN);
}

/* Adds to the base price of the choice the worth of the room that it takes from known shapes. */
static void charge_for_room(const struct sched *sched, const struct site *site,
                            struct choice *choice)
{
    const struct needs *needs = &site->group->needs;
    struct node_take taken = { site->node, needs->cpu_milli, needs->mem, choice->holds,
                               choice->n_holds };
    choice->cost.price /= cards_per_unseen_job(sched);
    if (site->worth > 0)
        choice->cost.price += site->worth - price_of_rest(sched, site->ledger, &taken);
    choice->cost.cpu_left = ledger_free_amount(sched, site->ledger, site->node, RESOURCE_CPU);
}

static void keep_cheaper(struct choice *best, struct choice choice)
{
    bool better = best->node == SIZE_MAX || beats(&choice.cost, &best->cost);
    free(better ? best->holds : choice.holds);
    *best = better ? choice : *best;
}

static bool interchangeable(const struct sched *sched, const struct candidate *a,
                            const struct candidate *b)
{
    return a->cost.card_left == b->cost.card_left &&
           sched->place->card_facts[a->booking.card].kind ==
               sched->place->card_facts[b->booking.card].kind;
}

static void try_cards(const struct sched *sched, const struct site *site,
                      const struct candidate *candidates, size_t count, struct choice *best)
{
    struct choice choice = { .node = site->node };
    choice.holds = xcalloc((size_t)site->group->needs.gpus, sizeof *choice.holds);
    if (!take_cards(sched, site->ledger, site->group, candidates, count, &choice)) {
        free(choice.holds);
        return;
    }
    charge_for_room(sched, site, &choice);
    keep_cheaper(best, choice);
}

static struct choice choose_cards(const struct sched *sched, const struct site *site)
{
    const struct group *group = site->group;
    const struct node *slice = &sched->machine->nodes[site->node];
    AUTO_FREE struct candidate *candidates = xcalloc(slice->n_cards, sizeof *candidates);
    size_t count = list_candidates(sched, site->ledger, group, slice, candidates);
    struct choice best = { .node = SIZE_MAX };
    for (size_t i = 0; i < count; i++) {
        if (best.node != SIZE_MAX && candidates[i].cost.cards_opened > best.cost.cards_opened)
            break;
        if (!i || !interchangeable(sched, &candidates[i - 1], &candidates[i]))
            try_cards(sched, site, candidates + i, count - i, &best);
    }
    assert(best.node != SIZE_MAX);
    bool counts_models = site->ledger->caps && sched->machine->quotas.n_models;
    if (best.n_holds > 1 && !(group->lane->mixed && counts_models))
        prefer_connected(sched, group, candidates, count, &best);
    return best;
}

static struct choice choose_on_node(const struct sched *sched, const struct ledger *ledger,
                                    const struct group *group, size_t node)
{
    struct site site = { ledger, group, node,
                         price_of_rest(sched, ledger, &(struct node_take){ .node = node }) };
    if (group->needs.gpus)
        return choose_cards(sched, &site);
    struct choice choice = { node, .cost.price = price_of_stranding(sched, ledger, group, node) };
    charge_for_room(sched, &site, &choice);
    return choice;
}

static int compare_holds(const void *left, const void *right)
{
    const struct card_hold *a = left, *b = right;
    return (a->card > b->card) - (a->card < b->card);
}

void place_write_grant(const struct sched *sched, struct run *run)
{
    const struct needs *needs = &run->job->group->needs;
    const struct node *node = &sched->machine->nodes[run->node];
    run->grant = (struct grant){ .node = xstrdup(node->name) };
    cores_grant(sched, run);
    for (size_t i = 0; i < run->n_holds; i++) {
        const struct card *card = &sched->machine->cards[run->holds[i].card];
        int64_t amount = run->holds[i].amount;
        struct card_grant granted = card_grant_of(card);
        granted.fraction = needs->share_fraction ?: MAX(1, card_amount_fraction(card, amount));
        granted.mem = card->mem ? amount : 0;
        APPEND(run->grant.cards, run->grant.n_cards) = granted;
    }
}

/* Equal for nodes that would be the same to the lane's jobs. */
static uint64_t digest_of_node(const struct sched *sched, const struct ledger *ledger,
                               const struct lane *lane, size_t node)
{
    const struct node *slice = &sched->machine->nodes[node];
    uint64_t digest = digest_add(0, ledger_free_amount(sched, ledger, node, RESOURCE_CPU));
    digest = digest_add(digest, ledger_free_amount(sched, ledger, node, RESOURCE_MEM));
    for (size_t i = slice->first_card; i < slice->first_card + slice->n_cards; i++)
        digest += digest_add(sched->place->card_facts[i].kind + lane->cards[i], ledger->cards[i]);
    return digest;
}

/* Most nodes of a cluster are like an earlier one, which would win the tie. */
static struct choice choose_by_price(const struct sched *sched, const struct ledger *ledger,
                                     const struct group *group)
{
    uint64_t tried[256] = { 0 };
    struct choice best = { .node = SIZE_MAX };
    for (size_t node = group->lane->first_node; node < group->lane->end_node; node++) {
        if (lane_is_barred(group->lane, node))
            continue;
        uint64_t digest = digest_of_node(sched, ledger, group->lane, node) | 1;
        uint64_t *slot = &tried[digest / 2 % COUNT_OF(tried)];
        if (*slot != digest && fit_on_node(sched, ledger, group, node))
            keep_cheaper(&best, choose_on_node(sched, ledger, group, node));
        *slot = digest;
    }
    return best;
}

static int64_t ask_placement(const struct sched *sched, const struct ledger *ledger,
                             const struct group *group, size_t node, size_t *ret_card)
{
    const struct node *slice = &sched->machine->nodes[node];
    int64_t card_free[CARDS_MAX];
    assert(slice->n_cards <= CARDS_MAX);
    for (size_t i = 0; i < slice->n_cards; i++)
        card_free[i] = ledger_card_free(sched, ledger, slice->first_card + i);
    struct node_view view = {
        .node = slice,
        .cpu_milli_free = ledger_free_amount(sched, ledger, node, RESOURCE_CPU),
        .card_free = card_free,

    };
    return sched->settings.placement(sched->settings.placement_context, &group->needs, &view,
                                     ret_card);
}

static struct choice choose_by_placement(const struct sched *sched, const struct ledger *ledger,
                                         const struct group *group)
{
    size_t best_node = SIZE_MAX, best_card = SIZE_MAX;
    int64_t best_score = 0;
    for (size_t node = group->lane->first_node; node < group->lane->end_node; node++) {
        if (!fit_on_node(sched, ledger, group, node))
            continue;
        size_t card = SIZE_MAX;
        int64_t score = ask_placement(sched, ledger, group, node, &card);
        if (best_node == SIZE_MAX || score > best_score) {
            best_node = node;
            best_card = card;
            best_score = score;
        }
    }
    assert(best_node != SIZE_MAX);
    struct choice choice = choose_on_node(sched, ledger, group, best_node);
    if (best_card != SIZE_MAX && choice.n_holds == 1) {
        size_t card = sched->machine->nodes[best_node].first_card + best_card;
        int64_t amount = place_amount_of_card(&group->needs, &sched->machine->cards[card]);
        assert(group->lane->cards[card] && amount <= ledger_card_free(sched, ledger, card));
        choice.holds[0] = (struct card_hold){ card, amount };
    }
    return choice;
}

void place_run(const struct sched *sched, const struct ledger *ledger, const struct group *group,
               struct run *run)
{
    struct choice best = sched->settings.placement ? choose_by_placement(sched, ledger, group)
                                                   : choose_by_price(sched, ledger, group);
    assert(best.node != SIZE_MAX);
    if (best.n_holds > 1)
        qsort(best.holds, best.n_holds, sizeof *best.holds, compare_holds);
    run->node = best.node;
    run->holds = best.holds;
    run->n_holds = best.n_holds;
}
