/* Prices for placement: how much would future jobs miss the room that this one takes?
 *
 * Recent GPU jobs of nearly the same size count as one "shape". A shape's room is how many more
 * jobs of it would fit, and its price is how often it has arrived, divided by its size and its
 * room. A placement costs the room that it takes from each shape, at that shape's price. Cards that
 * are in demand thus become expensive, and so does leaving a card without the CPUs to use it. The
 * number of shapes is bounded, so none of this costs more for a longer queue. */
#include <inttypes.h>
#include <math.h>

#include "sched/digest.h"
#include "sched/place/private.h"

/* Jobs with cards, of about the same size and with the same filter. */
struct shape {
    struct map_entry entry;
    char *key;
    size_t key_size;
    struct needs needs; /* of the first */
    double arrivals;
    bool unsaved;              /* its arrivals have changed since they were remembered */
    uint64_t mark;             /* random */
    bool *cards;               /* for each card of the machine, whether they may use it */
    double per_card, per_byte; /* how many such jobs fit in a card, or in a byte of one */
    double room, price;
};

/* The worth of a node's room in some state. It is cached because many nodes are in the same
 * state. */
struct cached_worth {
    uint64_t digest;
    double worth;
};

/* When this many arrivals have been counted, all counts are halved, so that old ones fade. */
enum { ARRIVALS_REMEMBERED = 4096 };

/* Sizes that agree in this many leading bits are alike. */
enum { SIZE_BITS = 3 };

static int64_t coarse(int64_t size)
{
    int low_bits = MAX(0, 64 - __builtin_clzll((uint64_t)size | 1) - SIZE_BITS);
    return size >> low_bits << low_bits;
}

static void write_key(const struct needs *needs, struct strbuf *key)
{
    const int64_t numbers[] = { needs->gpus, coarse(needs->share_fraction),
                                coarse(needs->share_mem), coarse(needs->cpu_milli),
                                coarse(needs->mem) };
    strbuf_add(key, numbers, sizeof numbers);
    filter_key(&needs->filter, key);
    strbuf_puts(key, needs->partition ?: "");
}

/* Mixes the shape's mark into the `kind` of the cards that it accepts. A second call undoes it. */
static void mark_cards(struct sched *sched, const struct shape *shape)
{
    for (size_t i = 0; i < sched->machine->n_cards; i++)
        own(sched)->card_facts[i].kind ^= shape->cards[i] ? shape->mark : 0;
}

static void bind_shape(struct sched *sched, struct shape *shape)
{
    shape->cards = filter_usable_cards(sched, &shape->needs);
    mark_cards(sched, shape);
}

static void drop_shape(struct sched *sched, struct shape *shape)
{
    map_remove(&own(sched)->prices.shapes, shape);
    own(sched)->prices.arrivals -= shape->arrivals;
    needs_free(&shape->needs);
    free(shape->cards);
    free(shape->key);
    free(shape);
}

static void remember_shape(struct sched *sched, const struct shape *shape, json_t *value)
{
    AUTO_FREE char *key = xasprintf("shape:%" PRIx64, digest_bytes(0, shape->key, shape->key_size));
    remember(sched, key, sched->now, value);
}

static void drop_rarest(struct sched *sched)
{
    struct shape *rarest = map_first(&own(sched)->prices.shapes);
    MAP_FOREACH(struct shape, shape, &own(sched)->prices.shapes)
        rarest = shape->arrivals < rarest->arrivals ? shape : rarest;
    mark_cards(sched, rarest);
    remember_shape(sched, rarest, NULL);
    drop_shape(sched, rarest);
}

static struct shape *find_shape(struct sched *sched, const struct needs *needs)
{
    struct prices *prices = &own(sched)->prices;
    AUTO_STRBUF struct strbuf key = { 0 };
    write_key(needs, &key);
    struct shape *shape = map_find(&prices->shapes, key.data, key.length);
    if (shape)
        return shape;
    if (map_count(&prices->shapes) == SHAPES_MAX)
        drop_rarest(sched);
    shape = xcalloc(1, sizeof *shape);
    shape->key = xmemdup(key.data, key.length);
    shape->key_size = key.length;
    shape->mark = random_next(&own(sched)->random);
    needs_copy(&shape->needs, needs);
    map_add(&prices->shapes, shape, shape->key, key.length);
    bind_shape(sched, shape);
    return shape;
}

void shapes_note(struct sched *sched, const struct group *group)
{
    struct prices *prices = &own(sched)->prices;
    if (!group->needs.gpus || group->traits.speculative || needs_are_remote(&group->needs))
        return;
    struct shape *arrived = find_shape(sched, &group->needs);
    arrived->arrivals++;
    arrived->unsaved = true;
    prices->changes++;
    if (++prices->arrivals < ARRIVALS_REMEMBERED)
        return;
    prices->arrivals = 0;
    MAP_FOREACH(struct shape, shape, &prices->shapes) {
        /* In 256ths, which a memo holds exactly. */
        prices->arrivals += shape->arrivals = floor(shape->arrivals * 128) / 256;
        shape->unsaved = true;
    }
}

void shapes_remember(struct sched *sched)
{
    MAP_FOREACH(struct shape, shape, &own(sched)->prices.shapes) {
        if (shape->unsaved)
            remember_shape(sched, shape,
                           json_pack("[f o]", shape->arrivals, needs_to_json(&shape->needs)));
        shape->unsaved = false;
    }
}

void shapes_recall(struct sched *sched, const char *name, const struct memo *memo)
{
    (void)name;
    AUTO(needs_free) struct needs needs = { 0 };
    struct error ignored;
    if (needs_from_json(json_array_get(memo->value, 1), &needs, &ignored) < 0 || !needs.gpus ||
        !needs.cpu_milli)
        return;
    double arrivals = json_number_value(json_array_get(memo->value, 0));
    find_shape(sched, &needs)->arrivals += arrivals;
    own(sched)->prices.arrivals += arrivals;
    own(sched)->prices.changes += (size_t)arrivals + 1;
}

void shapes_forget(struct sched *sched)
{
    MAP_FOREACH(struct shape, shape, &own(sched)->prices.shapes)
        drop_shape(sched, shape);
}

/* Room on cards that lack the CPUs or memory for it counts this much, since jobs of other shapes
 * may yet use them. */
#define STRANDED_WORTH 0.85

/* Pricing goes through every node, so with many it waits for one change for each four of them. */
enum { MANY_NODES = 64, NODES_PER_CHANGE = 4 };

/* Smaller shares of a card count as this large, so that one cannot outweigh all other shapes. */
#define LEAST_SIZE (1.0 / 32)

enum { CACHE_SLOTS_PER_NODE = 32 };

/* Cards of one kind that have the same free. */
struct free_cards {
    size_t card; /* one of them */
    int64_t free, count;
    double part, bytes; /* that are free of each */
};

/* What a node has free. */
struct node_room {
    int64_t cpu_milli, mem;
    size_t n_kinds;
    struct free_cards kinds[CARDS_MAX];
};

static void add_card(const struct sched *sched, struct node_room *unused, size_t at, int64_t free)
{
    const struct card *card = &sched->machine->cards[at];
    for (struct free_cards *it = unused->kinds; it < unused->kinds + unused->n_kinds; it++) {
        if (it->free == free &&
            sched->place->card_facts[it->card].kind == sched->place->card_facts[at].kind) {
            it->count++;
            return;
        }
    }
    assert(unused->n_kinds < CARDS_MAX);
    unused->kinds[unused->n_kinds++] =
        (struct free_cards){ at, free, 1, (double)free / (double)card_capacity(card),
                             card->mem ? (double)free : 0 };
}

static void measure_unused(const struct sched *sched, const struct ledger *ledger,
                           const struct node_take *taken, struct node_room *ret)
{
    const struct node *node = &sched->machine->nodes[taken->node];
    ret->cpu_milli =
        ledger_free_amount(sched, ledger, taken->node, RESOURCE_CPU) - taken->cpu_milli;
    ret->mem = ledger_free_amount(sched, ledger, taken->node, RESOURCE_MEM) - taken->mem;
    ret->n_kinds = 0;
    for (size_t card = node->first_card; card < node->first_card + node->n_cards; card++) {
        int64_t free = ledger_card_free(sched, ledger, card);
        for (size_t i = 0; i < taken->n_holds; i++)
            free -= taken->holds[i].card == card ? taken->holds[i].amount : 0;
        if (free > 0)
            add_card(sched, ret, card, free);
    }
}

/* Rounds down, but for what division has lost. */
static int64_t whole(double count)
{
    return (int64_t)(count + 1e-9);
}

static double room_for(const struct shape *shape, const struct node_room *unused)
{
    const struct needs *needs = &shape->needs;
    if (needs->cpu_milli > unused->cpu_milli || needs->mem > unused->mem)
        return 0;
    int64_t on_cards = 0;
    for (const struct free_cards *it = unused->kinds; it < unused->kinds + unused->n_kinds; it++)
        if (shape->cards[it->card])
            on_cards += it->count * whole(it->part * shape->per_card + it->bytes * shape->per_byte);
    if (needs->gpus > 1)
        on_cards /= needs->gpus;
    int64_t usable = on_cards;
    if ((double)usable * (double)needs->cpu_milli > (double)unused->cpu_milli)
        usable = unused->cpu_milli / needs->cpu_milli;
    if ((double)usable * (double)needs->mem > (double)unused->mem)
        usable = unused->mem / needs->mem;
    return (double)usable + STRANDED_WORTH * (double)(on_cards - usable);
}

/* Equal for nodes that have the same to offer, until prices change. */
static uint64_t digest_of(const struct sched *sched, const struct node_room *unused)
{
    uint64_t digest =
        digest_add(digest_add(sched->place->prices.version, unused->cpu_milli), unused->mem);
    for (const struct free_cards *it = unused->kinds; it < unused->kinds + unused->n_kinds; it++)
        digest +=
            (uint64_t)it->count * digest_add(sched->place->card_facts[it->card].kind, it->free);
    return digest;
}

double price_of_rest(const struct sched *sched, const struct ledger *ledger,
                     const struct node_take *taken)
{
    const struct prices *prices = &sched->place->prices;
    struct node_room unused;
    measure_unused(sched, ledger, taken, &unused);
    if (!unused.n_kinds)
        return 0;
    uint64_t digest = digest_of(sched, &unused);
    struct cached_worth *cached =
        &prices->cache[digest % (CACHE_SLOTS_PER_NODE * sched->machine->n_nodes)];
    if (cached->digest == digest)
        return cached->worth;
    double worth = 0;
    MAP_FOREACH(struct shape, shape, &prices->shapes)
        worth += shape->price * room_for(shape, &unused);
    *cached = (struct cached_worth){ digest, worth };
    return worth;
}

/* In cards. A share in bytes is measured against the machine's first. */
static double size_of(const struct sched *sched, const struct needs *needs)
{
    if (needs->share_mem)
        return MIN(1, (double)needs->share_mem / (double)card_capacity(sched->machine->cards));
    return needs->share_fraction ? (double)needs->share_fraction / WHOLE_CARD : (double)needs->gpus;
}

static void reset_room(struct shape *shape)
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
    struct prices *prices = &own(sched)->prices;
    MAP_FOREACH(struct shape, shape, &prices->shapes)
        reset_room(shape);
    for (size_t node = 0; node < sched->machine->n_nodes; node++) {
        struct node_room unused;
        measure_unused(sched, &own(sched)->booked, &(struct node_take){ .node = node }, &unused);
        MAP_FOREACH(struct shape, shape, &prices->shapes)
            shape->room += room_for(shape, &unused);
    }
    MAP_FOREACH(struct shape, shape, &prices->shapes)
        shape->price = price_of_shape(sched, shape);
    prices->version = random_next(&own(sched)->random);
    prices->changes = 0;
}

void price_plan(struct sched *sched)
{
    const struct prices *prices = &own(sched)->prices;
    size_t nodes = sched->machine->n_nodes;
    size_t due = nodes < MANY_NODES ? 0 : MIN(nodes, (size_t)prices->arrivals) / NODES_PER_CHANGE;
    if (prices->changes > due && sched->machine->n_cards)
        set_prices(sched);
}

void price_bind(struct sched *sched)
{
    MAP_FOREACH(struct shape, shape, &own(sched)->prices.shapes)
        bind_shape(sched, shape);
    own(sched)->prices.cache =
        xcalloc(CACHE_SLOTS_PER_NODE * sched->machine->n_nodes, sizeof(struct cached_worth));
    if (sched->machine->n_cards)
        set_prices(sched);
}

void price_unbind(struct sched *sched)
{
    MAP_FOREACH(struct shape, shape, &own(sched)->prices.shapes)
        free(TAKE(shape->cards));
    free(TAKE(own(sched)->prices.cache));
}
