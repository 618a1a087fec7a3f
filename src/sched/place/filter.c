/* Which nodes and cards a job may use. Matching is slow, so the results are cached by filter. */
#include "match/match.h"
#include "sched/place/private.h"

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

void filter_key(const struct card_filter *filter, struct strbuf *key)
{
    strbuf_add(key, &filter->mem, sizeof filter->mem);
    add_optional_text(key, filter->model);
    add_optional_text(key, filter->where);
}

void filter_forget_all(struct sched *sched)
{
    MAP_FOREACH(struct known_filter, known, &own(sched)->filters) {
        map_remove(&own(sched)->filters, known);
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

const bool *filter_accepted_cards(struct sched *sched, const struct card_filter *filter)
{
    AUTO_STRBUF struct strbuf key = { 0 };
    filter_key(filter, &key);
    size_t key_size = key.length;
    struct known_filter *known = map_find(&own(sched)->filters, key.data, key_size);
    if (known)
        return known->cards;
    if (map_count(&own(sched)->filters) >= FILTERS_REMEMBERED)
        filter_forget_all(sched);
    known = xcalloc(1, sizeof *known);
    known->key = strbuf_take(&key);
    known->cards = match_cards(sched->machine, filter);
    map_add(&own(sched)->filters, known, known->key, key_size);
    return known->cards;
}

/* An unpartitioned machine is all "default". */
void partition_nodes(const struct machine *machine, const char *partition, size_t *ret_first,
                     size_t *ret_end)
{
    bool anywhere =
        !partition || (!machine->nodes[0].name && strcasecmp(partition, "default") == 0);
    ssize_t node = anywhere ? 0 : machine_find_node(machine, partition);
    *ret_first = (size_t)MAX(node, 0);
    *ret_end = anywhere ? machine->n_nodes : (size_t)(node + 1);
}

bool *filter_usable_cards(struct sched *sched, const struct needs *needs)
{
    const struct machine *machine = sched->machine;
    const bool *accepted = filter_accepted_cards(sched, &needs->filter);
    bool *cards = xcalloc(machine->n_cards, sizeof *cards);
    size_t first, end;
    partition_nodes(machine, needs->partition, &first, &end);
    for (const struct node *node = machine->nodes + first; node < machine->nodes + end; node++)
        for (size_t i = node->first_card; i < node->first_card + node->n_cards; i++)
            cards[i] = accepted[i];
    return cards;
}
