/* lists.h - the running, waiting and ended jobs, of which one is selected. */
#pragma once

#include "ui/top/bar.h"
#include "ui/top/scene.h"

/* Starts as { 0 }. */
struct lists {
    int64_t selected; /* a job's id, or 0 */
    int place;        /* its position through all sections, for when it leaves the scene */
    int first[SECTION_COUNT];
};

/* Moves the selection down by `steps`, or up. With 0, finds it again in a new scene. */
void lists_move(struct lists *lists, const json_t *scene, int steps);

/* How many rows would show every job that runs or waits. */
int lists_rows_wanted(const json_t *scene);
void lists_draw(struct lists *lists, const json_t *scene, struct projects *projects, int row,
                int rows);
