/* map.h - the machine: what is free, who holds the rest, and whether they use it. */
#pragma once

#include "ui/top/bar.h"

/* How many of its rows go to the daemon's notes. */
int map_note_rows(const json_t *scene);

/* Returns how many rows it took, from `row` on. The fewer it may have, the less detail it shows. */
int map_draw(const json_t *scene, struct projects *projects, int row, int rows);
