/* post.h - sending one job's log and result to GitLab, and hearing of a cancel. */
#pragma once

#include "gitlab/common/http.h"
#include "gitlab/common/journal.h"

/* Starts with only `journal` and `site` set. Times are on the steady clock. */
struct post {
    struct journal *journal;
    struct site site;
    int64_t sent;
    int64_t interval_ms, last_at, not_before;
    int failures;
    bool over; /* GitLab has the result, or wants nothing more */
};

/* Makes at most one call. Returns when the next may be due. */
int64_t post_advance(struct post *post);

/* Its reason, as this server knows it. */
json_t *post_final_state(const json_t *payload, const json_t *result);
