/* The things that quotas count. */
#include <inttypes.h>
#include <stdio.h>

#include "model/machine.h"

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
