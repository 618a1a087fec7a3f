/* prices.h - the configuration's prices and budgets. */
#pragma once

#include "config/config.h"

/* As match/price_list.h reads them; NULL if nothing has a price. */
json_t *config_prices(const struct config *config);

/* When they take effect, if the configuration says; otherwise 0. */
int64_t config_prices_since(const struct config *config);

/* Refuses a budget that no price could spend, and adds a warning to the machine's quotas for each
 * model of card that has no price. */
int config_check_prices(const struct config *config, struct machine *machine, struct error *err);
