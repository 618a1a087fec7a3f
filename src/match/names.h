/* names.h - refusing a name that no card has. It would be `undefined`, which `||`, `=!=`, `?:`,
 * isUndefined() and others can turn into a match for every card. */
#pragma once

#include "base/text/strv.h"
#include "match/expression.h"

/* As matcher_check_names(). */
int expression_check_names(const struct expression *expression, const struct strv *labels,
                           bool for_engine, struct error *err);
