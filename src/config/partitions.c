#include <strings.h>

#include "base/text/units.h"
#include "config/build_machine.h"
#include "config/document.h"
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

/* `owners` holds, for each card, the partition that takes it. */
static int assign_cards(const struct config *config, const struct partition_entry *entry,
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
            return mistake_at(err, config->path, entry->line,
                              "partitions.%s.gpus: card %d (%s) is already in '%s', on line %d; "
                              "narrow one of the two expressions",
                              entry->name, machine->cards[i].index, machine->cards[i].name,
                              owners[i]->name, owners[i]->line);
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

/* Orders the machine's cards by partition, and gives each slice its run of them. `slices` has one
 * for each partition and a last one for the cards that none takes. Within a run, order is kept. */
static int partition_cards(const struct config *config, struct machine *machine,
                           struct slice *slices, struct error *err)
{
    AUTO_FREE const struct partition_entry **owners =
        xcalloc(machine->n_cards, sizeof(const struct partition_entry *));
    const struct partition_entry *entries = config->partitions.items;
    for (size_t i = 0; i < config->partitions.count; i++)
        if (entries[i].gpus && assign_cards(config, &entries[i], machine, owners, err) < 0)
            return -EINVAL;
    if (machine->n_cards)
        group_cards(&config->partitions, owners, machine, slices);
    return 0;
}

#define REST_NAME "default"

/* CPUs and memory are divided by the same rules. */
struct quantity {
    const char *key;
    size_t offset; /* in a slice */
    struct short_text (*format)(int64_t amount);
};

static const struct quantity quantities[] = {
    { "cpus", offsetof(struct slice, cpu_milli), format_milli },
    { "mem", offsetof(struct slice, mem), format_size_exact },
};

/* One slice for each entry, then the rest. */
struct cut {
    const char *path;
    const struct partition_entry *entries;
    size_t n_entries;
    struct slice *slices, *rest;
};

static int64_t *amount_in(const struct slice *slice, const struct quantity *quantity)
{
    return (int64_t *)((char *)slice + quantity->offset);
}

static int share_out(const struct cut *cut, const struct quantity *quantity, int64_t left,
                     int64_t sharers, struct error *err)
{
    for (size_t i = 0; i < cut->n_entries && sharers > 0; i++) {
        int64_t *amount = amount_in(&cut->slices[i], quantity);
        if (*amount)
            continue;
        if (left == 0)
            return mistake_at(err, cut->path, cut->entries[i].line,
                              "partitions.%s: the other partitions leave it no %s; give them less",
                              cut->entries[i].name, quantity->key);
        /* Dividing afresh each time leaves no crumb that would form a partition of its own. */
        *amount = howmany(left, sharers);
        left -= *amount;
        sharers--;
    }
    *amount_in(cut->rest, quantity) = left;
    return 0;
}

static int divide(const struct cut *cut, const struct quantity *quantity, const struct slice *pool,
                  struct error *err)
{
    int64_t total = *amount_in(pool, quantity), written = 0, sharers = cut->rest->n_cards > 0;
    for (size_t i = 0; i < cut->n_entries; i++) {
        written += *amount_in(&cut->slices[i], quantity);
        sharers += *amount_in(&cut->slices[i], quantity) == 0;
        if (written > total)
            return mistake_at(err, cut->path, cut->entries[i].line,
                              "partitions.%s.%s: the partitions up to here take %s, and the "
                              "machine has %s after its reserve; give them less",
                              cut->entries[i].name, quantity->key, quantity->format(written).text,
                              quantity->format(total).text);
    }
    return share_out(cut, quantity, total - written, sharers, err);
}

static int check_rest_name_is_free(const struct cut *cut, struct error *err)
{
    const struct slice *rest = cut->rest;
    if (!rest->cpu_milli && !rest->mem && !rest->n_cards)
        return 0;
    for (size_t i = 0; i < cut->n_entries; i++)
        if (strcasecmp(cut->entries[i].name, REST_NAME) == 0)
            return mistake_at(err, cut->path, cut->entries[i].line,
                              "partitions: '" REST_NAME "' names what is left over (cpus: %s, mem: "
                              "%s, cards: %zu); rename this partition, or leave nothing over",
                              format_milli(rest->cpu_milli).text, format_size_exact(rest->mem).text,
                              rest->n_cards);
    return 0;
}

static int check_rest_can_run(const struct cut *cut, struct error *err)
{
    const struct slice *rest = cut->rest;
    if (rest->n_cards && !rest->cpu_milli)
        return mistake_at(err, cut->path, cut->entries[cut->n_entries - 1].line,
                          "partitions: no CPU is left to drive the %zu card%s that no partition "
                          "takes; give the partitions fewer cpus, or match every card",
                          rest->n_cards, plural((int64_t)rest->n_cards));
    return 0;
}

int partitions_cut(const struct config *config, const struct slice *pool, struct machine *machine,
                   struct slice *slices, size_t *ret_count, struct error *err)
{
    size_t count = config->partitions.count;
    if (count == 0) {
        slices[0] = *pool;
        *ret_count = 1;
        return 0;
    }
    const struct partition_entry *entries = config->partitions.items;
    const struct cut cut = { config->path, entries, count, slices, &slices[count] };
    for (size_t i = 0; i < count; i++)
        slices[i] = (struct slice){ .name = entries[i].name,
                                    .cpu_milli = entries[i].cpu_milli,
                                    .mem = entries[i].mem };
    cut.rest->name = REST_NAME;

    if (partition_cards(config, machine, slices, err) < 0)
        return -EINVAL;
    for (size_t i = 0; i < COUNT_OF(quantities); i++)
        if (divide(&cut, &quantities[i], pool, err) < 0)
            return -EINVAL;
    if (check_rest_name_is_free(&cut, err) < 0 || check_rest_can_run(&cut, err) < 0)
        return -EINVAL;
    *ret_count = count + (cut.rest->cpu_milli > 0);
    return 0;
}
