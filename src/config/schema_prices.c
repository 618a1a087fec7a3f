/* The part of the schema that describes prices and budgets. */
#include <inttypes.h>
#include <string.h>

#include "base/text/moment.h"
#include "config/prices.h"
#include "config/schema.h"
#include "match/match.h"
#include "match/price_list.h"

enum { PRICED_MODELS_MAX = 64, CURRENCY_MAX_BYTES = 16, MODEL_MAX_BYTES = 80 };

static int parse_money(const char *text, int64_t most, int64_t *ret, struct error *err)
{
    const char *point = strchr(text, '.');
    if (point && strspn(point + 1, "0123456789") > 6)
        return error_set(err, EINVAL, "'%.60s' has over 6 decimals; round it", text);
    return parse_decimal(text, MONEY_SCALE, most * MONEY_SCALE, ret, err);
}

static int parse_price(const char *text, int64_t *ret, struct error *err)
{
    return parse_money(text, 1000000, ret, err);
}

static int parse_amount(const char *text, int64_t *ret, struct error *err)
{
    return parse_money(text, 100000000000, ret, err);
}

static struct short_text format_exact(int64_t money)
{
    struct short_text out =
        format_short("%" PRId64 ".%06" PRId64, money / MONEY_SCALE, money % MONEY_SCALE);
    for (char *last = strchr(out.text, '\0') - 1; *last == '0' && last[-2] != '.'; last--)
        *last = '\0';
    return out;
}

static const struct scalar_type scalar_price = { SCALAR_NUMBER,
                                                 "the price of an hour, such as 0.02", parse_price,
                                                 format_exact, MONEY_SCALE };
static const struct scalar_type scalar_amount = { SCALAR_NUMBER, "an amount of money, such as 500",
                                                  parse_amount, format_exact, MONEY_SCALE };

static int check_model(const char *name, struct error *err)
{
    AUTO(matcher_freep) struct matcher *matcher = NULL;
    if (strlen(name) > MODEL_MAX_BYTES)
        return error_set(err, EINVAL, "name a model in up to %d bytes, as for --gpu-model",
                         MODEL_MAX_BYTES);
    return matcher_compile(&(struct card_filter){ .model = (char *)name }, &matcher, err);
}

/* With a year, it means the same whenever it is read. */
static int read_since(const char *text, int64_t *ret, struct error *err)
{
    if (strspn(text, "0123456789") != 4 || text[4] != '-')
        return error_set(err, EINVAL, "'%.60s' is no date; write one like 2026-11-01", text);
    return parse_moment(text, 0, LOOKING_BACK, ret, err);
}

static int check_since(const void *storage, struct error *err)
{
    return read_since(*(char *const *)storage, &(int64_t){ 0 }, err);
}

static const struct setting model_price = { AT(counted, amount), .type = &scalar_price };

const struct setting prices_keys[] = {
    { "currency", AT(prices, currency), .type = &scalar_line, .max = CURRENCY_MAX_BYTES },
    { "cpu", AT(prices, cpu), .type = &scalar_price, .preset = NOT_GIVEN },
    { "gib", AT(prices, gib), .type = &scalar_price, .preset = NOT_GIVEN },
    { "gpus", AT(prices, gpus), NAMED(struct counted, model_price, check_model),
      .max = PRICED_MODELS_MAX, .one_line = true, .example = "{a100: 1.20, 3090: 0.40}" },
    { "since", AT(prices, since), .type = &scalar_line, .max = 40, .check = check_since },
    { 0 },
};

const struct setting budget_keys[] = {
    { "amount", AT(budget, amount), .type = &scalar_amount, .positive = true },
    { "per", AT(budget, per), .type = &scalar_word, .words = time_unit_names, .fallback = "month" },
    { 0 },
};

int check_budget(const void *storage, struct error *err)
{
    if (!((const struct budget *)storage)->amount)
        return error_set(err, EINVAL, "it has no amount; write it like {amount: 500, per: month}");
    return 0;
}

json_t *config_prices(const struct config *config)
{
    const struct prices *prices = &config->prices;
    if (prices->cpu == NOT_GIVEN && prices->gib == NOT_GIVEN && !prices->gpus.count)
        return NULL;
    json_t *json = setting_to_json(&(struct setting){ MAPPING(prices_keys) }, prices);
    json_object_del(json, "since");
    return json;
}

int64_t config_prices_since(const struct config *config)
{
    int64_t since = 0;
    struct error checked;
    if (config->prices.since)
        read_since(config->prices.since, &since, &checked);
    return since;
}

int config_check_prices(const struct config *config, struct machine *machine, struct error *err)
{
    AUTO_JSON json_t *prices = config_prices(config);
    struct quotas *quotas = &machine->quotas;
    for (size_t i = 0; !prices && i < quotas->n_nodes; i++)
        if (quotas->nodes[i].budget.amount)
            return error_set(err, EINVAL,
                             "%s: the project %s has a budget, but nothing has a price; add some, "
                             "such as `prices: {cpu: 0.02, gpus: {a100: 1.20}}`",
                             config->path, quotas->nodes[i].name);
    for (size_t i = 0; prices && i < machine->n_cards; i++) {
        AUTO_FREE char *warning =
            xasprintf("the card '%s' has no price, so its use is not charged until it gets one; "
                      "add it to prices.gpus, with 0 if it is free",
                      card_short_name(&machine->cards[i]));
        if (!strv_has(&quotas->warnings, warning) &&
            price_of_card(prices, machine->cards[i].name) < 0)
            strv_add(&quotas->warnings, warning);
    }
    return 0;
}
