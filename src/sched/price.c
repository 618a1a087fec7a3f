#include "sched/price.h"

#include <assert.h>

#include "sched/digest.h"
#include "sched/ledger.h"

/* Room on cards that lack the CPUs or memory for it counts this much, since jobs of other shapes
 * may yet use them. */
#define UNDRIVEN_WORTH 0.85

/* Pricing goes through every node, so it waits for one change for each this many of them. */
enum { NODES_PER_CHANGE = 4 };

/* Shares below this part of a card count as this large, lest one drown all other shapes. */
#define LEAST_SIZE (1.0 / 32)

enum { QUOTES_PER_NODE = 32 };

/* Cards of one kind that have the same free. */
struct stock {
    size_t card; /* one of them */
    int64_t free, count;
    double part, bytes; /* that are free of each */
};

/* What a node has free. */
struct vacancy {
    int64_t cpu_milli, mem;
    size_t n_stocks;
    struct stock stocks[CARDS_MAX];
};

static void add_card(const struct sched *sched, struct vacancy *vacancy, size_t at, int64_t free)
{
    const struct card *card = &sched->machine->cards[at];
    for (struct stock *it = vacancy->stocks; it < vacancy->stocks + vacancy->n_stocks; it++) {
        if (it->free == free && sched->card_facts[it->card].kind == sched->card_facts[at].kind) {
            it->count++;
            return;
        }
    }
    assert(vacancy->n_stocks < CARDS_MAX);
    vacancy->stocks[vacancy->n_stocks++] =
        (struct stock){ at, free, 1, (double)free / (double)card_capacity(card),
                        card->mem ? (double)free : 0 };
}

static void survey(const struct sched *sched, const struct ledger *ledger,
                   const struct taking *taking, struct vacancy *ret)
{
    const struct node *node = &sched->machine->nodes[taking->node];
    ret->cpu_milli =
        ledger_free_amount(sched, ledger, taking->node, RESOURCE_CPU) - taking->cpu_milli;
    ret->mem = ledger_free_amount(sched, ledger, taking->node, RESOURCE_MEM) - taking->mem;
    ret->n_stocks = 0;
    for (size_t card = node->first_card; card < node->first_card + node->n_cards; card++) {
        int64_t free = ledger_card_free(sched, ledger, card);
        for (size_t i = 0; i < taking->n_bookings; i++)
            free -= taking->bookings[i].card == card ? taking->bookings[i].amount : 0;
        if (free > 0)
            add_card(sched, ret, card, free);
    }
}

/* Rounds down, but for what division has lost. */
static int64_t whole(double count)
{
    return (int64_t)(count + 1e-9);
}

static double room_for(const struct shape *shape, const struct vacancy *vacancy)
{
    const struct needs *needs = &shape->needs;
    if (needs->cpu_milli > vacancy->cpu_milli || needs->mem > vacancy->mem)
        return 0;
    int64_t on_cards = 0;
    for (const struct stock *it = vacancy->stocks; it < vacancy->stocks + vacancy->n_stocks; it++)
        if (shape->cards[it->card])
            on_cards += it->count * whole(it->part * shape->per_card + it->bytes * shape->per_byte);
    if (needs->gpus > 1)
        on_cards /= needs->gpus;
    int64_t driven = on_cards;
    if ((double)driven * (double)needs->cpu_milli > (double)vacancy->cpu_milli)
        driven = vacancy->cpu_milli / needs->cpu_milli;
    if ((double)driven * (double)needs->mem > (double)vacancy->mem)
        driven = vacancy->mem / needs->mem;
    return (double)driven + UNDRIVEN_WORTH * (double)(on_cards - driven);
}

/* Equal for nodes that have the same to offer, until prices change. */
static uint64_t digest_of(const struct sched *sched, const struct vacancy *vacancy)
{
    uint64_t digest =
        digest_add(digest_add(sched->market.edition, vacancy->cpu_milli), vacancy->mem);
    for (const struct stock *it = vacancy->stocks; it < vacancy->stocks + vacancy->n_stocks; it++)
        digest += (uint64_t)it->count * digest_add(sched->card_facts[it->card].kind, it->free);
    return digest;
}

double price_of_rest(const struct sched *sched, const struct ledger *ledger,
                     const struct taking *taking)
{
    const struct market *market = &sched->market;
    struct vacancy vacancy;
    survey(sched, ledger, taking, &vacancy);
    if (!vacancy.n_stocks)
        return 0;
    uint64_t digest = digest_of(sched, &vacancy);
    struct quote *quote = &market->quotes[digest % (QUOTES_PER_NODE * sched->machine->n_nodes)];
    if (quote->digest == digest)
        return quote->worth;
    double worth = 0;
    MAP_FOREACH(struct shape, shape, &market->shapes)
        worth += shape->price * room_for(shape, &vacancy);
    *quote = (struct quote){ digest, worth };
    return worth;
}

/* In cards. A share in bytes is measured against the machine's first. */
static double size_of(const struct sched *sched, const struct needs *needs)
{
    if (needs->share_mem)
        return MIN(1, (double)needs->share_mem / (double)card_capacity(sched->machine->cards));
    return needs->share_fraction ? (double)needs->share_fraction / WHOLE_CARD : (double)needs->gpus;
}

static void open_count(struct shape *shape)
{
    const struct needs *needs = &shape->needs;
    double fraction = (double)(needs->share_fraction ?: WHOLE_CARD);
    shape->room = 0;
    shape->per_byte = needs->share_mem ? 1 / (double)needs->share_mem : 0;
    shape->per_card = needs->share_mem ? 0 : WHOLE_CARD / fraction;
}

/* Small shapes count for more, since only they can fill the last gaps. */
static double price_of_shape(const struct sched *sched, const struct shape *shape)
{
    return shape->arrivals / MAX(size_of(sched, &shape->needs), LEAST_SIZE) / MAX(shape->room, 1);
}

static void set_prices(struct sched *sched)
{
    struct market *market = &sched->market;
    MAP_FOREACH(struct shape, shape, &market->shapes)
        open_count(shape);
    for (size_t node = 0; node < sched->machine->n_nodes; node++) {
        struct vacancy vacancy;
        survey(sched, &sched->booked, &(struct taking){ .node = node }, &vacancy);
        MAP_FOREACH(struct shape, shape, &market->shapes)
            shape->room += room_for(shape, &vacancy);
    }
    MAP_FOREACH(struct shape, shape, &market->shapes)
        shape->price = price_of_shape(sched, shape);
    market->edition = random_next(&sched->random);
    market->changes = 0;
}

void price_plan(struct sched *sched)
{
    const struct market *market = &sched->market;
    size_t due = MIN(sched->machine->n_nodes, (size_t)market->arrivals) / NODES_PER_CHANGE;
    if (market->changes > due && sched->machine->n_cards)
        set_prices(sched);
}

void price_bind(struct sched *sched)
{
    sched->market.quotes = xcalloc(QUOTES_PER_NODE * sched->machine->n_nodes, sizeof(struct quote));
    if (sched->machine->n_cards)
        set_prices(sched);
}

void price_unbind(struct sched *sched)
{
    free(TAKE(sched->market.quotes));
}
