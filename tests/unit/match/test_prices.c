/* Which price a card takes. */
#include "unit.h"

#include "match/price_list.h"

static const struct pricing {
    const char *name, *card, *models;
    int64_t price;
} pricings[] = {
    { "no model", "TITAN Xp", "{\"3090\": 1}", -1 },
    { "free", "TITAN Xp", "{\"titan\": 0}", 0 },
    { "more words, later", "NVIDIA A100 80GB PCIe", "{\"a100\": 1, \"a100 80gb\": 2}", 2 },
    { "more words, earlier", "NVIDIA A100 80GB PCIe", "{\"a100 80gb\": 2, \"a100\": 1}", 2 },
    { "a model before its maker", "A100", "{\"nvidia\": 1, \"a100\": 2}", 2 },
    { "otherwise the first", "NVIDIA A100 80GB PCIe", "{\"80gb\": 1, \"a100\": 2}", 1 },
    { "MIG is not the card", "NVIDIA H200 MIG 1g.18gb", "{\"h200\": 7, \"nvidia\": 1}", -1 },
    { "MIG by profile", "NVIDIA H200 MIG 1g.18gb", "{\"h200\": 7, \"1g.18gb\": 1}", 1 },
};

static void test_pricing(void **state)
{
    const struct pricing *it = *state;
    AUTO_JSON json_t *prices =
        json_pack("{so}", "gpus", json_parse(it->models, strlen(it->models)));
    assert_int_equal(price_of_card(prices, it->card), it->price < 0 ? -1 : it->price * MONEY_SCALE);
}

int main(void)
{
    int failures = 0;
    RUN_TABLE(failures, test_pricing, pricings);
    return failures;
}
