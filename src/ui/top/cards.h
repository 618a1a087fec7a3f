/* cards.h - the cards, in as much detail as there is room for. */
#pragma once

#include "ui/top/bar.h"

/* Adds a card's holders to a bar that counts cards. */
void cards_add_to_bar(const json_t *scene, const json_t *card, struct projects *projects,
                      struct bar *bar);
/* Neither held, even in part, nor out of service. */
bool cards_is_free(const json_t *card);

/* Returns how many rows it took, from `row` on: none if even the smallest form needs more. */
int cards_draw(const json_t *scene, struct projects *projects, int row, int rows);
