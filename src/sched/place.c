#include "sched/place.h"

#include <assert.h>
#include <math.h>
#include <string.h>

#include "sched/fit.h"
#include "sched/ledger.h"

static int capability(const struct card *card)
{
    return card->capability_major * 100 + card->capability_minor;
}

/* A card's price is how much later jobs would miss it. They may ask for any model of the machine by
 * name, by capability or by memory. Each such request adds to the price of the cards that serve it,
 * and adds more the fewer they are. The square root stands for demand that grows with supply, but
 * more slowly: so a lone odd card is dear, and so are many big cards beside a few small ones. */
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

struct card_facts *place_appraise_cards(const struct machine *machine)
{
    struct card_facts *facts = xcalloc(machine->n_cards, sizeof *facts);
    for (size_t i = 0; i < machine->n_cards; i++)
        while (!card_same_model(&machine->cards[facts[i].model], &machine->cards[i]))
            facts[i].model++;
    for (size_t i = 0; i < machine->n_cards; i++)
        if (facts[i].model == i)
            price_requests_for(machine, i, facts);
    return facts;
}

/* Compared member by member; lower is better. */
struct cost {
    int64_t cards_opened; /* a share fills a card that is in use before it takes a free one */
    double price;
    int64_t card_left, cpu_left; /* the tightest fit leaves the largest holes elsewhere */
};

struct choice {
    size_t node;
    struct booking *bookings;
    size_t n_bookings;
    struct cost cost;
};

static bool cheaper(const struct cost *a, const struct cost *b)
{
    if (a->cards_opened != b->cards_opened)
        return a->cards_opened < b->cards_opened;
    if (a->price != b->price)
        return a->price < b->price;
    return a->card_left != b->card_left ? a->card_left < b->card_left : a->cpu_left < b->cpu_left;
}

static int64_t amount_of_card(const struct needs *needs, const struct card *card)
{
    if (needs->share_mem)
        return card->mem ? needs->share_mem : INT64_MAX;
    return card_fraction_amount(card, needs->share_fraction ?: WHOLE_CARD);
}

struct candidate {
    struct booking booking;
    struct cost cost;
};

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    int order = cheaper(&b->cost, &a->cost) - cheaper(&a->cost, &b->cost);
    return order ?: (a->booking.card > b->booking.card) - (a->booking.card < b->booking.card);
}

/* The cards of the node that could each serve the job, cheapest first. */
static size_t list_candidates(const struct sched *sched, const struct group *group,
                              const struct node *node, struct candidate *out)
{
    size_t count = 0;
    for (size_t i = node->first_card; i < node->first_card + node->n_cards; i++) {
        int64_t amount = amount_of_card(&group->needs, &sched->machine->cards[i]);
        int64_t left = ledger_card_free(sched, &sched->booked, i) - amount;
        if (group->lane->cards[i] && left >= 0)
            out[count++] = (struct candidate){
                { i, amount }, { !sched->booked.cards[i], sched->card_facts[i].price, left, 0 }
            };
    }
    qsort(out, count, sizeof *out, compare_candidates);
    return count;
}

/* Takes the job's cards from `candidates` in order: of the first one's model, unless it may mix. */
static bool take_cards(const struct sched *sched, const struct group *group,
                       const struct candidate *candidates, size_t count, struct choice *choice)
{
    size_t wanted = (size_t)group->needs.gpus;
    size_t model = sched->card_facts[candidates[0].booking.card].model;
    choice->n_bookings = 0;
    choice->cost = (struct cost){ 0 };
    for (size_t i = 0; i < count && choice->n_bookings < wanted; i++) {
        if (!group->lane->mixed && sched->card_facts[candidates[i].booking.card].model != model)
            continue;
        choice->bookings[choice->n_bookings++] = candidates[i].booking;
        choice->cost.cards_opened += candidates[i].cost.cards_opened;
        choice->cost.price += candidates[i].cost.price;
        choice->cost.card_left += candidates[i].cost.card_left;
    }
    return choice->n_bookings == wanted;
}

static struct choice choose_on_node(const struct sched *sched, const struct group *group,
                                    size_t node)
{
    struct choice choice = { .node = node };
    if (group->needs.gpus) {
        const struct node *slice = &sched->machine->nodes[node];
        AUTO_FREE struct candidate *candidates = xcalloc(slice->n_cards, sizeof *candidates);
        size_t count = list_candidates(sched, group, slice, candidates), first = 0;
        choice.bookings = xcalloc((size_t)group->needs.gpus, sizeof *choice.bookings);
        while (first < count &&
               !take_cards(sched, group, candidates + first, count - first, &choice))
            first++;
        assert(first < count);
    }
    choice.cost.cpu_left = ledger_free_amount(sched, &sched->booked, node, RESOURCE_CPU);
    return choice;
}

static int compare_bookings(const void *left, const void *right)
{
    const struct booking *a = left, *b = right;
    return (a->card > b->card) - (a->card < b->card);
}

static void write_grant(const struct sched *sched, const struct needs *needs, struct run *run)
{
    const struct node *node = &sched->machine->nodes[run->node];
    run->grant = (struct grant){
        .node = xstrdup(node->name),
        .cpu_ids = xmemdup(node->cpu_ids, node->n_cpu_ids * sizeof *node->cpu_ids),
        .n_cpu_ids = node->n_cpu_ids,
    };
    for (size_t i = 0; i < run->n_bookings; i++) {
        const struct card *card = &sched->machine->cards[run->bookings[i].card];
        int64_t amount = run->bookings[i].amount;
        struct card_grant held = {
            .index = card->index,
            .fraction = needs->share_fraction ?: MAX(1, card_amount_fraction(card, amount)),
            .mem = card->mem ? amount : 0,
        };
        memcpy(held.uuid, card->uuid, sizeof held.uuid);
        memcpy(held.name, card->name, sizeof held.name);
        APPEND(run->grant.cards, run->grant.n_cards) = held;
    }
}

void place_run(const struct sched *sched, const struct group *group, struct run *run)
{
    struct choice best = { 0 };
    bool found = false;
    for (size_t node = 0; node < sched->machine->n_nodes; node++) {
        if (!fit_on_node(sched, &sched->booked, group, node))
            continue;
        struct choice choice = choose_on_node(sched, group, node);
        if (found && !cheaper(&choice.cost, &best.cost)) {
            free(choice.bookings);
            continue;
        }
        free(best.bookings);
        best = choice;
        found = true;
    }
    assert(found);
    if (best.n_bookings > 1)
        qsort(best.bookings, best.n_bookings, sizeof *best.bookings, compare_bookings);
    run->node = (ssize_t)best.node;
    run->bookings = best.bookings;
    run->n_bookings = best.n_bookings;
    write_grant(sched, &group->needs, run);
}
