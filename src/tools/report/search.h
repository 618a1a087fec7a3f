/* search.h - one page of the jobs that have some words; docs/wire.md describes `search`. */
#pragma once

#include "tools/report/words.h"

enum search_order { SORT_ID, SORT_NAME, SORT_USER, SORT_PROJECT, SORT_STATE, SORT_ENDED };

struct search {
    struct words *words;
    enum search_order sort;
    bool descending;
    bool fold;     /* a sweep is one row */
    int64_t sweep; /* only the tasks of the one with this id, unless that is 0 */
    int64_t offset, limit;
};

#define SEARCH_KEYS "q", "sort", "fold", "sweep", "offset", "limit"

/* *ret starts as { 0 }, and is the caller's to free even on failure. */
int search_read(const json_t *params, struct search *ret, struct error *err);
void search_free(struct search *search);

/* {"total", "jobs": [{"id", "sweep"}]}; the daemon adds the rest of each job. */
json_t *search_run(struct store *store, const struct search *search);
