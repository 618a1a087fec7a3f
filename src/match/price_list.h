/* price_list.h - looks things up in a list of prices, which is the configuration's `prices` as
 * JSON.
 *
 * Prices are for an hour, in millionths of the currency. */
#pragma once

#include "model/grant.h"
#include "model/needs.h"
#include "model/prices.h"

/* Of a whole card with this name; -1 if it has none. Of the models that match, one that has all the
 * words of another goes before it, and otherwise the first does. A MIG instance never takes the
 * price of the card that it is cut from. */
int64_t price_of_card(const json_t *prices, const char *name);

double price_of_cpus(const json_t *prices, double cpus);
double price_of_mem(const json_t *prices, double bytes);

/* Of all that a running job holds. While it is paused, that is no CPUs. */
double price_of_run(const json_t *prices, const struct needs *needs, const struct grant *grant,
                    bool paused);
