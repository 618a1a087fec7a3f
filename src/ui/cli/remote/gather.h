/* gather.h - runs commands on several hosts at once, and keeps what each prints. */
#pragma once

#include "ui/cli/remote/session.h"

struct answer {
    struct session session;
    struct strbuf output, errors;
    struct error failure; /* its code is 0 if the command ran to its end, or is not needed */
    int exit_status;      /* as a shell gives it; -1 if it did not end */
    bool is_over;
};

struct answers {
    struct answer *items;
    size_t count;
};

/* Consumes the request, and keeps the host's pointer. */
void answers_add(struct answers *answers, const char *host, json_t *request);
void answers_free(struct answers *answers);

enum gather_mode {
    GATHER_PROMPT,  /* gives up on those that are left, once none has made progress for seconds */
    GATHER_PATIENT, /* the same, but only until a command has begun */
    GATHER_FIRST,   /* as GATHER_PATIENT, until one command has ended, or one host has failed */
};

/* A host's failure is not the call's. It dies of a signal that comes meanwhile. */
int gather(struct answers *answers, enum gather_mode mode, struct error *err);

/* For a command with --json: what it printed, which the caller frees. If it printed nothing, this
 * is NULL and `failure` says why. */
json_t *answer_json(struct answer *answer);

/* Passes on its warnings, and its failure, under its host's name. */
void answer_tell(const struct answer *answer);
void answers_tell(const struct answers *answers);

/* {"host", "text"} for each that has failed. */
json_t *answers_missing(const struct answers *answers);

/* Gives an object that has a job's id in `key` its `host`, and a `ref` such as "gpu2:42". */
void answer_label(const struct answer *answer, json_t *object, const char *key);
