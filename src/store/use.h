/* use.h - what bills need beyond an attempt's own row: its pauses, and the prices of the time. */
#pragma once

#include "base/time_unit.h"
#include "store/store.h"

/* As store_each_use(), for some jobs. */
void store_each_use_of(struct store *store, struct id_range jobs, int64_t since,
                       attempt_use_fn *visit, void *context);

void store_load_grant(struct store *store, const struct attempt_use *use, struct grant *ret);
/* When the first job was submitted; 0 if none was. */
int64_t store_first_submission(struct store *store);

struct pauses {
    struct time_range *items; /* the caller's to free */
    size_t count;
};

/* Those that are over. Formats before 5 kept only their sum. */
struct pauses store_load_pauses(struct store *store, const struct attempt_use *use);

/* From `since` on, these prices hold, in place of any that were stored for later. With 0 that is
 * from `now`, if they differ from those in force; the first prices of all also cover the past.
 * Returns whether it has replaced prices that held before now. */
bool store_set_prices(struct store *store, json_t *prices, int64_t since, int64_t now);

/* [{"since", "prices"}], oldest first. */
json_t *store_load_prices(struct store *store);
