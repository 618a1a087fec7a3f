/* epilogue.h - the last lines of a job's log. */
#pragma once

#include "gitlab/common/trace.h"

/* Says what was allocated and used, and how it ended, and notes that it is closed. `job` is
 * tessel's, once that has ended; NULL if there is none, or no daemon to ask. */
void epilogue_write(struct journal *journal, const json_t *variables, const json_t *job);
