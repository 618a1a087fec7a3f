/* outside.h - the record of cards that were used without tessel. */
#pragma once

#include "model/outside.h"
#include "store/store.h"

/* Adds a row if `row` is 0, and otherwise replaces that one. Returns the row. */
int64_t store_put_outside_use(struct store *store, int64_t row, const struct outside_stretch *use);

/* Ends those that were left going on, as of when they were last seen, and appends them to `out`. */
void store_end_outside_uses(struct store *store, struct outside_stretches *out);

/* The daemon stores anew this often that a use goes on. */
#define OUTSIDE_USE_STORED_EVERY_MS MINUTE_MS

typedef void outside_use_fn(void *context, const struct outside_stretch *use);
/* Visits those that count against somebody and end at or after `since`, in order of their starts.
 * One that is going on ends `now`. */
void store_each_outside_use(struct store *store, int64_t since, int64_t now, outside_use_fn *visit,
                            void *context);
