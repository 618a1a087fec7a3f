#include <string.h>

#include "config/build_machine.h"
#include "config/document.h"
#include "config/prices.h"
#include "match/match.h"

struct builder {
    const struct config *config;
    struct machine *machine;
    const struct branch_entry *entry;
    struct error *err;
};

#define refuse(builder, ...)                                                                       \
    (error_format((builder)->err, EINVAL, __VA_ARGS__),                                            \
     mistake_at((builder)->err, (builder)->config->path, (builder)->entry->line, "%s: %s",         \
                (builder)->entry->name, (builder)->err->text))

static int match_model(const struct builder *builder, const char *words, bool *ret_cards)
{
    AUTO(matcher_freep) struct matcher *matcher = NULL;
    if (matcher_compile(&(struct card_filter){ .model = (char *)words }, &matcher, builder->err) <
        0)
        return refuse(builder, "gpu_models: %s", builder->err->text);
    for (size_t i = 0; i < builder->machine->n_cards; i++)
        ret_cards[i] = matcher_accepts(matcher, &builder->machine->cards[i]);
    return 0;
}

/* Words that pick the same cards are one model. */
static int find_model(const struct builder *builder, const char *words, size_t *ret_dimension)
{
    struct machine *machine = builder->machine;
    struct quotas *quotas = &machine->quotas;
    AUTO_FREE bool *cards = xcalloc(machine->n_cards, sizeof *cards);
    if (match_model(builder, words, cards) < 0)
        return -EINVAL;
    *ret_dimension = dimension_of_cards(machine) + 1;
    for (size_t i = 0; i < quotas->n_models; i++, ++*ret_dimension) {
        const struct quota_model *other = &quotas->models[i];
        bool overlap = strcasecmp(other->name, words) == 0;
        for (size_t card = 0; card < machine->n_cards; card++)
            overlap |= cards[card] && other->cards[card];
        if (overlap && memcmp(cards, other->cards, machine->n_cards) != 0)
            return refuse(
                builder,
                "gpu_models: '%s' and '%s' have some cards in common; name each model one way",
                words, other->name);
        if (overlap)
            return 0;
    }
    if (quotas->n_models == QUOTA_MODELS_MAX)
        return refuse(builder, "gpu_models: quotas can name %d models; name fewer",
                      QUOTA_MODELS_MAX);
    if (!memchr(cards, true, machine->n_cards))
        strv_add_owned(
            &quotas->warnings,
            xasprintf("no card is of the model '%s'; `tessel status` lists them", words));
    APPEND(quotas->models, quotas->n_models) = (struct quota_model){ xstrdup(words), TAKE(cards) };
    return 0;
}

static int read_amounts(const struct builder *builder, const struct amounts *amounts, int64_t *ret)
{
    const struct counted *models = amounts->gpu_models.items, *resources = amounts->resources.items;
    ret[RESOURCE_CPU] = amounts->cpu_milli == NOT_GIVEN ? UNBOUNDED : amounts->cpu_milli;
    ret[RESOURCE_MEM] = amounts->mem == NOT_GIVEN ? UNBOUNDED : amounts->mem;
    ret[dimension_of_cards(builder->machine)] =
        amounts->gpus == NOT_GIVEN ? UNBOUNDED : amounts->gpus;
    for (size_t i = 0; i < amounts->resources.count; i++) {
        ssize_t at = machine_find_counted(builder->machine, resources[i].name);
        if (at < 0)
            return refuse(builder, "there is no resource '%s'; declare it under `resources`",
                          resources[i].name);
        ret[RESOURCE_FIRST_COUNTED + at] = resources[i].amount;
    }
    for (size_t i = 0, dimension; i < amounts->gpu_models.count; i++) {
        if (find_model(builder, models[i].name, &dimension) < 0)
            return -EINVAL;
        if (ret[dimension] != UNBOUNDED)
            return refuse(builder,
                          "gpu_models: '%s' names the same cards as another entry; remove one",
                          models[i].name);
        ret[dimension] = models[i].amount;
    }
    return 0;
}

static int check_name_is_new(const struct builder *builder, bool is_project)
{
    const struct quotas *quotas = &builder->machine->quotas;
    if (quotas->n_nodes > QUOTA_NODES_MAX)
        return refuse(builder, "there can be %d departments and projects; merge some",
                      QUOTA_NODES_MAX);
    if (is_project && quotas_find_project(quotas, builder->entry->name) >= 0)
        return refuse(builder,
                      "another project has this name, so -P could not tell them apart; rename one");
    return 0;
}

static int read_node(const struct builder *builder, struct quota_node *node)
{
    const struct branch_entry *entry = builder->entry;
    struct machine *machine = builder->machine;
    const struct quota_node *parent = &machine->quotas.nodes[node->parent];
    const struct strv *members = entry->members.count ? &entry->members : &parent->members;
    for (size_t i = 0; i < members->count; i++)
        strv_add(&node->members, members->items[i]);
    node->weight_milli = entry->weight_milli;
    node->max_time_ms = entry->max_time_ms;
    node->idle = entry->idle;
    node->budget = entry->budget;
    if (read_amounts(builder, &entry->quota, node->quota) < 0 ||
        read_amounts(builder, &entry->limit, node->limit) < 0)
        return -EINVAL;
    for (size_t i = 0; i < dimension_count(machine); i++)
        if (node->quota[i] != UNBOUNDED && node->quota[i] > node->limit[i])
            return refuse(
                builder,
                "its quota of %s is above its limit of %s; lower the one or raise the other",
                dimension_format(machine, i, node->quota[i]).text,
                dimension_format(machine, i, node->limit[i]).text);
    return 0;
}

static int add_entries(struct builder builder, const struct config_list *list, size_t parent,
                       bool are_projects)
{
    struct quotas *quotas = &builder.machine->quotas;
    for (size_t i = 0; i < list->count; i++) {
        const struct branch_entry *entry = builder.entry =
            (const struct branch_entry *)list->items + i;
        if (check_name_is_new(&builder, are_projects) < 0)
            return -EINVAL;
        size_t at = quotas_add(quotas, entry->name, parent, are_projects);
        if (read_node(&builder, &quotas->nodes[at]) < 0 ||
            add_entries(builder, &entry->departments, at, false) < 0 ||
            add_entries(builder, &entry->projects, at, true) < 0)
            return -EINVAL;
    }
    return 0;
}

/* Where a sibling has a quota of cards in all, one that has only quotas by model has their sum. */
static void total_the_models(struct machine *machine)
{
    struct quotas *quotas = &machine->quotas;
    size_t cards = dimension_of_cards(machine);
    AUTO_FREE bool *counts_cards = xcalloc(quotas->n_nodes, sizeof(bool));
    for (size_t i = 1; i < quotas->n_nodes; i++)
        counts_cards[quotas->nodes[i].parent] |= quotas->nodes[i].quota[cards] != UNBOUNDED;
    for (size_t i = 1; i < quotas->n_nodes; i++) {
        int64_t *quota = quotas->nodes[i].quota;
        if (!counts_cards[quotas->nodes[i].parent] || quota[cards] != UNBOUNDED)
            continue;
        quota[cards] = 0;
        for (size_t model = cards + 1; model < dimension_count(machine); model++)
            quota[cards] += quota[model] == UNBOUNDED ? 0 : quota[model];
    }
}

/* Each has its own rule, or else that of the nearest above it. */
static void settle_idle_rules(struct quotas *quotas, struct idle_rule of_machine)
{
    quotas->nodes[0].idle = of_machine;
    quotas->nodes[0].idle.of_machine = true;
    for (struct quota_node *it = quotas->nodes; it != quotas->nodes + quotas->n_nodes; it++) {
        if (it->idle.warn_ms == UNBOUNDED) /* it is off */
            it->idle = (struct idle_rule){ 0 };
        else if (!it->idle.warn_ms && !it->idle.stop_ms)
            it->idle = quotas->nodes[it->parent].idle;
        it->idle.warn_ms = it->idle.warn_ms ?: howmany(it->idle.stop_ms, 2);
    }
}

int quota_tree_build(const struct config *config, struct machine *machine, struct error *err)
{
    struct builder builder = { config, machine, .err = err };
    if (add_entries(builder, &config->departments, 0, false) < 0 ||
        add_entries(builder, &config->projects, 0, true) < 0)
        return error_result(err);
    total_the_models(machine);
    quotas_settle(machine);
    settle_idle_rules(&machine->quotas, config->idle);
    return config_check_prices(config, machine, err);
}
