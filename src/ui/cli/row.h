/* row.h - a job as a line of a table, from the daemon's row. */
#pragma once

#include "base/json/json.h"
#include "ui/term/table.h"

/* Adds the cell for one of the ROW_ fields. ROW_STATE includes the reason, in brief. */
void row_cell(struct table *table, const json_t *row, int field);
