/* model_words.h - choosing cards by the words of their names.
 *
 * A word is a run of letters and digits, in any case. Neighbouring words may be written as one
 * on either side ("2080ti" and "2080 Ti"), but part of a word never matches. */
#pragma once

#include "model/card.h"

/* Fails with EINVAL if `text` is too long or has no words. The others require that it passed. */
int model_check(const char *text, struct error *err);

/* Whether the card's name holds every word of one of the comma-separated choices in `text`. */
bool model_accepts(const char *text, const struct card *card);

/* Appends one clause and gives true if a word of `text` nearly matches, and no card passes. */
bool model_hint(const char *text, const struct card *cards, size_t n_cards, struct strbuf *out);
