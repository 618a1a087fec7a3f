/* check.h - finds the mistakes in an expression that parses. */
#pragma once

#include "base/text/strv.h"
#include "match/expression.h"
#include "model/card.h"

/* Refusing a name that no card has. It would be `undefined`, which `||`, `=!=`, `?:`,
 * isUndefined() and others can turn into a match for every card. */

/* As matcher_check_names(). */
int expression_check_names(const struct expression *expression, const struct strv *labels,
                           bool for_engine, struct error *err);

/* Refuses comparisons of memory in the wrong unit.
 *
 * `mem >= 24` would silently accept every card, and `GlobalMemoryMb >= 24G` none. */

/* Fails with EINVAL. Sees only a property that is compared directly with a constant. */
int expression_check_units(const struct expression *expression, struct error *err);

/* Why an expression that parses is true of no card. */

/* Appends one clause and gives true, unless it sees no likely cause or some card passes. */
bool expression_hint(const struct expression *expression, const struct card *cards, size_t n_cards,
                     struct strbuf *out);
