/* The part of the schema that describes prices and budgets. */
#include "config/schema.h"

const struct setting prices_keys[] = {
    { "currency", AT(prices, currency), .type = &scalar_line, .max = 16 },
    { 0 },
};

const struct setting budget_keys[] = {
    { "amount", AT(budget, amount), .type = &scalar_count, .max = COUNTED_AMOUNT_MAX },
    { 0 },
};
