#include "config/partition_cards.h"

#include "config/mistake.h"
#include "match/match.h"

static int refuse_no_match(const struct config *config, const struct partition_entry *entry,
                           const struct matcher *matcher, const struct machine *machine,
                           struct error *err)
{
    AUTO_STRBUF struct strbuf hint = { 0 };
    if (machine->n_cards)
        matcher_hint(matcher, machine->cards, machine->n_cards, &hint);
    else
        strbuf_puts(&hint, "the machine has none");
    return mistake_at(err, config->path, entry->line,
                      "partitions.%s.gpus: no card matches%s%s; change the expression, or leave "
                      "gpus out",
                      entry->name, hint.length ? ": " : "", strbuf_text(&hint));
}

static int refuse_overlap(const struct config *config, const struct partition_entry *entry,
                          const struct partition_entry *owner, const struct card *card,
                          struct error *err)
{
    return mistake_at(err, config->path, entry->line,
                      "partitions.%s.gpus: card %d (%s) is already in '%s', on line %d; narrow one "
                      "of the two expressions",
                      entry->name, card->index, card->name, owner->name, owner->line);
}

/* `owners` holds, for each card, the partition that takes it. */
static int claim_cards(const struct config *config, const struct partition_entry *entry,
                       const struct machine *machine, const struct partition_entry **owners,
                       struct error *err)
{
    AUTO(matcher_freep) struct matcher *matcher = NULL;
    if (config_check_gpu_names(config, entry->gpus, false, err) < 0 ||
        matcher_compile(&(struct card_filter){ .where = entry->gpus }, &matcher, err) < 0)
        return mistake_at(err, config->path, entry->line, "partitions.%s.gpus: %s", entry->name,
                          err->text);
    bool any = false;
    for (size_t i = 0; i < machine->n_cards; i++) {
        if (!matcher_accepts(matcher, &machine->cards[i]))
            continue;
        if (owners[i])
            return refuse_overlap(config, entry, owners[i], &machine->cards[i], err);
        owners[i] = entry;
        any = true;
    }
    /* A card that fell off the bus must not stop the daemon. */
    if (!any && !machine->gpu_problem)
        return refuse_no_match(config, entry, matcher, machine, err);
    return 0;
}

static void group_cards(const struct config_list *partitions,
                        const struct partition_entry *const *owners, struct machine *machine,
                        struct slice *slices)
{
    const struct partition_entry *entries = partitions->items;
    AUTO_FREE struct card *before = xmemdup(machine->cards, machine->n_cards * sizeof *before);
    size_t next = 0;
    for (size_t i = 0; i <= partitions->count; i++) {
        const struct partition_entry *owner = i < partitions->count ? &entries[i] : NULL;
        slices[i].first_card = next;
        for (size_t card = 0; card < machine->n_cards; card++)
            if (owners[card] == owner)
                machine->cards[next++] = before[card];
        slices[i].n_cards = next - slices[i].first_card;
    }
}

int partition_cards(const struct config *config, struct machine *machine, struct slice *slices,
                    struct error *err)
{
    AUTO_FREE const struct partition_entry **owners =
        xcalloc(machine->n_cards, sizeof(const struct partition_entry *));
    const struct partition_entry *entries = config->partitions.items;
    for (size_t i = 0; i < config->partitions.count; i++)
        if (entries[i].gpus && claim_cards(config, &entries[i], machine, owners, err) < 0)
            return -EINVAL;
    if (machine->n_cards)
        group_cards(&config->partitions, owners, machine, slices);
    return 0;
}
