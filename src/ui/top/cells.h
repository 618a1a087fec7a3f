/* cells.h - what the lists and a job's own page say of a job. */
#pragma once

#include "base/json/json.h"

enum cell {
    CELL_ID,
    CELL_NAME,
    CELL_USER,
    CELL_PROJECT,
    CELL_AGE,
    CELL_CPUS,
    CELL_MEM,
    CELL_CARDS,
    CELL_NOTE,
    CELL_MORE,
    CELL_NEEDS,
    CELL_START,
    CELL_WHY,
    CELL_AGO,
    CELL_OUTCOME,
    CELL_COUNT,
};

/* Not escaped; empty if there is nothing to say. The caller frees it. */
char *cell_text(enum cell cell, const json_t *scene, const json_t *job);
