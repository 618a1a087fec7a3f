/* columns.h - which cells each list shows at this width, and how wide. */
#pragma once

#include "ui/top/bar.h"
#include "ui/top/cells.h"
#include "ui/top/scene.h"

struct columns {
    enum section section;
    int widths[CELL_COUNT]; /* 0 for one that is left out */
};

/* For every section at once, so that what they share lines up. */
void columns_plan(const json_t *scene, struct columns plans[SECTION_COUNT]);

void columns_draw_heading(const struct columns *plan, int row);
void columns_draw_job(const struct columns *plan, const json_t *scene, const json_t *job,
                      attr_t hue, bool selected, int row);
