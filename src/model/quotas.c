#include "model/quotas.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "model/machine.h"

static size_t add_node(struct quotas *quotas, const char *name, size_t parent, bool is_project)
{
    struct quota_node node = { xstrdup(name), parent, is_project, .weight_milli = 1000 };
    for (size_t i = 0; i < DIMENSIONS_MAX; i++)
        node.quota[i] = node.limit[i] = UNBOUNDED;
    APPEND(quotas->nodes, quotas->n_nodes) = node;
    return quotas->n_nodes - 1;
}

size_t quotas_add(struct quotas *quotas, const char *name, size_t parent, bool is_project)
{
    if (!quotas->n_nodes)
        add_node(quotas, "the machine", 0, false);
    return add_node(quotas, name, parent, is_project);
}

ssize_t quotas_find_project(const struct quotas *quotas, const char *name)
{
    for (size_t i = 1; i < quotas->n_nodes; i++)
        if (quotas->nodes[i].is_project &&
            strcasecmp(quotas->nodes[i].name, name ?: DEFAULT_PROJECT) == 0)
            return (ssize_t)i;
    return -1;
}

size_t quotas_charge_to(const struct quotas *quotas, const char *name)
{
    ssize_t at = quotas_find_project(quotas, name);
    return (size_t)(at >= 0 ? at : quotas_find_project(quotas, NULL));
}

char *quotas_department_path(const struct quotas *quotas, size_t node)
{
    size_t parent = quotas->nodes[node].parent;
    if (!parent)
        return NULL;
    AUTO_FREE char *above = quotas_department_path(quotas, parent);
    return xasprintf("%s%s%s", above ?: "", above ? "/" : "", quotas->nodes[parent].name);
}

/* The nearest node, from this one up, that has a quota; 0 for none. */
static size_t find_governed(const struct quotas *quotas, size_t node, size_t dimension)
{
    while (node && quotas->nodes[node].quota[dimension] == UNBOUNDED)
        node = quotas->nodes[node].parent;
    return node;
}

/* Returns whether any node names the dimension. */
static bool zero_what_is_left_out(struct quotas *quotas, size_t dimension)
{
    AUTO_FREE bool *governs_children = xcalloc(quotas->n_nodes, sizeof(bool));
    bool named = false;
    for (size_t i = 1; i < quotas->n_nodes; i++)
        if (quotas->nodes[i].quota[dimension] != UNBOUNDED)
            named = governs_children[quotas->nodes[i].parent] = true;
    for (struct quota_node *it = quotas->nodes + 1; it < quotas->nodes + quotas->n_nodes; it++)
        if (governs_children[it->parent] && it->quota[dimension] == UNBOUNDED)
            it->quota[dimension] = 0;

    size_t usual = (size_t)quotas_find_project(quotas, NULL);
    if (named && !find_governed(quotas, usual, dimension))
        quotas->nodes[usual].quota[dimension] = 0;
    return named;
}

static void warn_of_ungoverned(struct machine *machine, size_t dimension)
{
    struct quotas *quotas = &machine->quotas;
    for (size_t i = 1; i < quotas->n_nodes; i++)
        if (quotas->nodes[i].is_project && !find_governed(quotas, i, dimension))
            strv_add_owned(
                &quotas->warnings,
                xasprintf("no quota of %s governs the project %s, so what it takes cannot "
                          "be reclaimed for others; give it or its department one",
                          dimension_name(machine, dimension), quotas->nodes[i].name));
}

/* The nearest node above this one whose quota or limit bounds it; 0 for the machine. */
static size_t find_bounding_node(const struct quotas *quotas, size_t node, size_t dimension)
{
    do
        node = quotas->nodes[node].parent;
    while (node && quotas->nodes[node].quota[dimension] == UNBOUNDED &&
           quotas->nodes[node].limit[dimension] == UNBOUNDED);
    return node;
}

static void scale_beneath(struct machine *machine, size_t bounding, size_t dimension, int64_t there)
{
    struct quotas *quotas = &machine->quotas;
    AUTO_FREE int64_t **promises = NULL;
    size_t count = 0;
    int64_t sum = 0;
    for (size_t i = bounding + 1; i < quotas->n_nodes; i++) {
        int64_t *quota = &quotas->nodes[i].quota[dimension];
        if (*quota != UNBOUNDED && find_bounding_node(quotas, i, dimension) == bounding) {
            APPEND(promises, count) = quota;
            sum += *quota;
        }
    }
    if (sum <= there)
        return;
    for (size_t i = 0; i < count; i++)
        *promises[i] = (int64_t)((__int128)*promises[i] * there / sum);
    strv_add_owned(&quotas->warnings,
                   xasprintf("the quotas in %s add up to %s, but it has %s, so they cannot all be "
                             "honoured and are scaled down in proportion; lower them",
                             quotas->nodes[bounding].name,
                             dimension_format(machine, dimension, sum).text,
                             dimension_format(machine, dimension, there).text));
}

static void scale_down(struct machine *machine, size_t dimension)
{
    scale_beneath(machine, 0, dimension, dimension_total(machine, dimension));
    for (size_t i = 1; i < machine->quotas.n_nodes; i++) {
        const struct quota_node *node = &machine->quotas.nodes[i];
        int64_t there = MIN(node->quota[dimension], node->limit[dimension]);
        if (!node->is_project && there != UNBOUNDED)
            scale_beneath(machine, i, dimension, there);
    }
}

void quotas_settle(struct machine *machine)
{
    struct quotas *quotas = &machine->quotas;
    quotas->declared = quotas->n_nodes > 0;
    if (quotas_find_project(quotas, NULL) < 0)
        quotas_add(quotas, DEFAULT_PROJECT, 0, true);
    for (size_t dimension = 0; dimension < dimension_count(machine); dimension++) {
        if (!zero_what_is_left_out(quotas, dimension))
            continue;
        warn_of_ungoverned(machine, dimension);
        scale_down(machine, dimension);
    }
}

void quotas_free(struct quotas *quotas)
{
    for (size_t i = 0; i < quotas->n_nodes; i++) {
        free(quotas->nodes[i].name);
        strv_free(&quotas->nodes[i].members);
    }
    for (size_t i = 0; i < quotas->n_models; i++) {
        free(quotas->models[i].name);
        free(quotas->models[i].cards);
    }
    free(quotas->nodes);
    free(quotas->models);
    strv_free(&quotas->warnings);
}

size_t dimension_of_cards(const struct machine *machine)
{
    return machine_n_resources(machine);
}

size_t dimension_count(const struct machine *machine)
{
    return dimension_of_cards(machine) + 1 + machine->quotas.n_models;
}

size_t dimension_of_card(const struct machine *machine, size_t card)
{
    for (size_t i = 0; i < machine->quotas.n_models; i++)
        if (machine->quotas.models[i].cards[card])
            return dimension_of_cards(machine) + 1 + i;
    return 0;
}

int64_t dimension_total(const struct machine *machine, size_t dimension)
{
    size_t cards = dimension_of_cards(machine);
    if (dimension < cards)
        return machine_total(machine, dimension);
    int64_t count = 0;
    for (size_t i = 0; i < machine->n_cards; i++)
        count += dimension == cards || dimension_of_card(machine, i) == dimension;
    return count * WHOLE_CARD;
}

const char *dimension_name(const struct machine *machine, size_t dimension)
{
    size_t cards = dimension_of_cards(machine);
    if (dimension >= cards)
        return dimension == cards ? "gpus" : machine->quotas.models[dimension - cards - 1].name;
    return dimension < RESOURCE_FIRST_COUNTED
               ? resource_kinds[dimension].name
               : machine->counted[dimension - RESOURCE_FIRST_COUNTED].name;
}

int64_t dimension_scale(const struct machine *machine, size_t dimension)
{
    return dimension >= dimension_of_cards(machine) ? WHOLE_CARD : resource_scale(dimension);
}

struct amount_text dimension_format(const struct machine *machine, size_t dimension, int64_t amount)
{
    struct amount_text out;
    size_t cards = dimension_of_cards(machine);
    const char *name = dimension_name(machine, dimension);
    const char *s = !amount || amount > dimension_scale(machine, dimension) ? "s" : "";
    if (dimension == cards)
        snprintf(out.text, sizeof out.text, "%s GPU%s", format_milli(amount / 1000).text, s);
    else if (dimension > cards)
        snprintf(out.text, sizeof out.text, "%s GPU%s (%.80s)", format_milli(amount / 1000).text, s,
                 name);
    else if (dimension == RESOURCE_CPU)
        snprintf(out.text, sizeof out.text, "%s CPU%s", format_milli(amount).text, s);
    else if (dimension < RESOURCE_FIRST_COUNTED)
        snprintf(out.text, sizeof out.text, "%s of %s", resource_format(dimension, amount).text,
                 resource_kinds[dimension].noun);
    else
        snprintf(out.text, sizeof out.text, "%" PRId64 " of %s", amount, name);
    return out;
}
