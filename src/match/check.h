/* check.h - finds the mistakes in an expression that parses. */
#pragma once

#include "base/text/strv.h"
#include "match/expression.h"
#include "model/card.h"

/* Refuses a name that no card has, as matcher_check_names() describes. Such a name is `undefined`,
 * which `||`, `=!=`, `?:` and isUndefined() can turn into a match for every card. */
int expression_check_names(const struct expression *expression, const struct strv *labels,
                           bool for_engine, struct error *err);

/* Fails with EINVAL where memory is compared directly with a constant in the wrong unit: `mem >=
 * 24` would silently accept every card, and `GlobalMemoryMb >= 24G` none. */
int expression_check_units(const struct expression *expression, struct error *err);

/* Appends why the expression is true of no card. False if it sees no cause, or some card passes. */
bool expression_hint(const struct expression *expression, const struct card *cards, size_t n_cards,
                     struct strbuf *out);
