/* unit_check.h - refuses comparisons of memory in the wrong unit.
 *
 * `mem >= 24` would silently accept every card, and `GlobalMemoryMb >= 24G` none. */
#pragma once

#include "match/expression.h"

/* Fails with EINVAL. Sees only a property that is compared directly with a constant. */
int expression_check_units(const struct expression *expression, struct error *err);
