/* policy.h - asking the policy script: one call at a time, whenever something has changed. */
#pragma once

#include "daemon/core/service.h"

extern const struct service policy_service;

/* policy_json.c */

/* `ids` gets tessel's own id under each one that the script sees. */
json_t *policy_question(struct daemon *daemon, json_t *ids);

struct answer {
    json_t *json; /* which the picks point into */
    struct pick *picks;
    size_t count;
};

/* The error completes "the policy script ...". *ret starts as { 0 }, and is the caller's to free.
 */
int policy_read_answer(const struct strbuf *output, const json_t *ids, struct answer *ret,
                       struct error *err);
void answer_free(struct answer *answer);
