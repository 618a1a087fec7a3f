/* policy.h - asking the policy script: one call at a time, whenever something has changed. */
#pragma once

#include "daemon/daemon.h"

struct policy *policy_new(struct daemon *daemon);
/* Takes NULL. */
void policy_free(struct policy *policy);

/* Something that the script would see has changed. */
void policy_stir(struct policy *policy);
/* The configuration has: a script that is running is killed. */
void policy_reset(struct policy *policy);

/* For root: fails if somebody else could change the script. */
int policy_check_trust(const struct config *config, struct error *err);

/* At the end of each turn. */
void policy_consider(struct policy *policy);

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
