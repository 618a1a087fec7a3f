/* hint.h - why an expression that parses is true of no card. */
#pragma once

#include "match/expression.h"
#include "model/card.h"

/* Appends one clause and gives true, unless it sees no likely cause or some card passes. */
bool expression_hint(const struct expression *expression, const struct card *cards, size_t n_cards,
                     struct strbuf *out);
