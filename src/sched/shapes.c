#include "sched/shapes.h"

#include "base/random.h"
#include "sched/lane.h"

/* When this many arrivals have been counted, all count half, so that old habits fade. */
enum { ARRIVALS_REMEMBERED = 4096 };

/* Sizes that agree in this many leading bits are alike. */
enum { SIZE_BITS = 3 };

static int64_t coarse(int64_t size)
{
    int spare_bits = MAX(0, 64 - __builtin_clzll((uint64_t)size | 1) - SIZE_BITS);
    return size >> spare_bits << spare_bits;
}

static void write_key(const struct needs *needs, struct strbuf *key)
{
    const int64_t numbers[] = { needs->gpus, coarse(needs->share_fraction),
                                coarse(needs->share_mem), coarse(needs->cpu_milli),
                                coarse(needs->mem) };
    strbuf_add(key, numbers, sizeof numbers);
    lane_filter_key(&needs->filter, key);
    strbuf_puts(key, needs->partition ?: "");
}

/* Doing this again undoes it. */
static void mark_cards(struct sched *sched, const struct shape *shape)
{
    for (size_t i = 0; i < sched->machine->n_cards; i++)
        sched->card_facts[i].kind ^= shape->cards[i] ? shape->mark : 0;
}

static void bind_shape(struct sched *sched, struct shape *shape)
{
    shape->cards = lane_usable_cards(sched, &shape->needs);
    mark_cards(sched, shape);
}

static void drop_shape(struct sched *sched, struct shape *shape)
{
    map_remove(&sched->market.shapes, shape);
    sched->market.arrivals -= shape->arrivals;
    needs_free(&shape->needs);
    free(shape->cards);
    free(shape->key);
    free(shape);
}

static void drop_rarest(struct sched *sched)
{
    struct shape *rarest = map_first(&sched->market.shapes);
    MAP_FOREACH(struct shape, shape, &sched->market.shapes)
        rarest = shape->arrivals < rarest->arrivals ? shape : rarest;
    mark_cards(sched, rarest);
    drop_shape(sched, rarest);
}

static struct shape *find_shape(struct sched *sched, const struct needs *needs)
{
    struct market *market = &sched->market;
    AUTO_STRBUF struct strbuf key = { 0 };
    write_key(needs, &key);
    struct shape *shape = map_find(&market->shapes, key.data, key.length);
    if (shape)
        return shape;
    if (map_count(&market->shapes) == SHAPES_MAX)
        drop_rarest(sched);
    shape = xcalloc(1, sizeof *shape);
    shape->key = xmemdup(key.data, key.length);
    shape->mark = random_next(&sched->random);
    needs_copy(&shape->needs, needs);
    map_add(&market->shapes, shape, shape->key, key.length);
    bind_shape(sched, shape);
    return shape;
}

void shapes_note(struct sched *sched, const struct group *group)
{
    struct market *market = &sched->market;
    if (!group->needs.gpus || group->standing.idle || needs_are_remote(&group->needs))
        return;
    find_shape(sched, &group->needs)->arrivals++;
    market->changes++;
    if (++market->arrivals < ARRIVALS_REMEMBERED)
        return;
    market->arrivals /= 2;
    MAP_FOREACH(struct shape, shape, &market->shapes)
        shape->arrivals /= 2;
}

void shapes_unbind(struct sched *sched)
{
    MAP_FOREACH(struct shape, shape, &sched->market.shapes)
        free(TAKE(shape->cards));
}

void shapes_bind(struct sched *sched)
{
    MAP_FOREACH(struct shape, shape, &sched->market.shapes)
        bind_shape(sched, shape);
}

void shapes_forget(struct sched *sched)
{
    MAP_FOREACH(struct shape, shape, &sched->market.shapes)
        drop_shape(sched, shape);
}
