/* report.h - the things that tessel-report makes; docs/json.md and docs/wire.md describe them.
 */
#pragma once

#include "tools/report/question.h"
#include "tools/report/totals.h"

/* `facts` are the daemon's: the time, the machine's size, the departments, and what runs. */
json_t *report_make(struct store *store, const struct question *question, const json_t *facts);

/* The same, showing each attempt that it counts to an observer. */
typedef void observer_fn(void *context, const struct attempt_use *use,
                         const struct amounts_held *held);
json_t *report_make_observed(struct store *store, const struct question *question,
                             const json_t *facts, observer_fn *observe, void *context);

json_t *timeline_make(struct store *store, int64_t since, const json_t *facts);

json_t *history_make(struct store *store, int64_t since, int64_t now);
