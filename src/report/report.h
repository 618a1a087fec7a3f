/* report.h - the two things that tessel-report makes; docs/json.md and docs/wire.md describe them.
 */
#pragma once

#include "report/question.h"

/* `facts` are the daemon's: the time, the machine's size, the departments, and what runs. */
json_t *report_make(struct store *store, const struct question *question, const json_t *facts);

json_t *history_make(struct store *store, int64_t since, int64_t now);
