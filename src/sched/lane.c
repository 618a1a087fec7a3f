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

static bool may_mix_models(const struct sched *sched, const struct needs *needs, const bool *cards)
{
    if (needs->gpus < 2 || needs->gpu_mix)
        return true;
    for (size_t node = 0; node < sched->machine->n_nodes; node++)
        if (fit_cards_of_one_model(sched, &sched->idle, cards, node) >= needs->gpus)
            return false;
    return true;
}

void lane_join(struct sched *sched, struct group *group)
{
    size_t cards_size = sched->machine->n_cards * sizeof(bool);
    const bool *cards = accepted_cards(sched, &group->needs.filter);
    bool mixed = may_mix_models(sched, &group->needs, cards);

    AUTO_STRBUF struct strbuf key = { 0 };
    strbuf_add(&key, &group->user->id, sizeof group->user->id);
    strbuf_add(&key, &mixed, sizeof mixed);
    strbuf_add(&key, cards, cards_size);
    size_t key_size = key.length;

    struct lane *lane = map_find(&sched->lanes, key.data, key_size);
    if (!lane) {
        lane = xcalloc(1, sizeof *lane);
        lane->key = strbuf_take(&key);
        lane->user = group->user;
        lane->cards = xmemdup(cards, cards_size);
        lane->mixed = mixed;
        map_add(&sched->lanes, lane, lane->key, key_size);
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
    free(lane);
}
