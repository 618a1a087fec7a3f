/* row.h - turns a job's row, as the daemon lists it, into the cells of a table. */
#pragma once

#include "base/json/json.h"
#include "ui/term/table.h"

/* Adds the cell for one of the ROW_ fields. ROW_STATE includes the reason, in brief. */
void row_cell(struct table *table, const json_t *row, int field);
