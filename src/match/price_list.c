#include "match/price_list.h"

#include <stdio.h>
#include <string.h>

#include "match/match.h"

/* Whether the first `length` bytes of `name` would satisfy --gpu-model. */
static bool is_model(const char *model, const char *name, size_t length)
{
    AUTO(matcher_freep) struct matcher *matcher = NULL;
    struct card card = { 0 };
    struct error checked; /* when the configuration was read */
    snprintf(card.name, sizeof card.name, "%.*s", (int)length, name);
    return matcher_compile(&(struct card_filter){ .model = (char *)model }, &matcher, &checked) ==
               0 &&
           matcher_accepts(matcher, &card);
}

static bool is_narrower(const char *model, const char *than)
{
    return is_model(than, model, strlen(model)) && !is_model(model, than, strlen(than));
}

int64_t price_of_card(const json_t *prices, const char *name)
{
    json_t *models = json_object_get(prices, "gpus");
    const char *profile = strstr(name, " MIG "), *best = NULL;
    JSON_FOREACH_MEMBER(model, price, models)
        if (is_model(model, name, strlen(name)) &&
            !(profile && is_model(model, name, (size_t)(profile - name))) &&
            (!best || is_narrower(model, best)))
            best = model;
    return best ? json_get_scaled(models, best, MONEY_SCALE) : -1;
}

double price_of_cpus(const json_t *prices, double cpus)
{
    return (double)json_get_scaled(prices, "cpu", MONEY_SCALE) * cpus;
}

double price_of_mem(const json_t *prices, double bytes)
{
    return (double)json_get_scaled(prices, "gib", MONEY_SCALE) * bytes / GIB;
}

double price_of_run(const json_t *prices, const struct needs *needs, const struct grant *grant,
                    bool paused)
{
    double price = price_of_cpus(prices, paused ? 0 : (double)needs->cpu_milli / 1000) +
                   price_of_mem(prices, (double)needs->mem);
    for (const struct card_grant *it = grant->cards; it != grant->cards + grant->n_cards; it++)
        price +=
            (double)MAX(price_of_card(prices, it->name), 0) * (double)it->fraction / WHOLE_CARD;
    return price;
}
