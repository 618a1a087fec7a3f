/* card_words.h - a card of the daemon's `status`, put into words. The caller frees each text, and
 * escapes it. */
#pragma once

#include "model/card.h"

/* "RTX 3090 24G". */
char *card_model_text(const struct card *card);
/* "12 train 50%, 14 eval 25%", who uses it outside tessel, or why nobody can; else "free". */
char *card_holders_text(const json_t *json);
