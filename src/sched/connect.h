/* connect.h - of cards that would serve a job equally, those that are nearest to each other. */
#pragma once

#include "model/card.h"

/* Moves the best `wanted` of these positions in `cards` to the front. Where distances do not tell,
 * the order stays. */
void connect_cards(const struct card *cards, size_t *positions, size_t count, size_t wanted);
