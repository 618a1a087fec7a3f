/* question.h - the parameters of a report, and the figures that the daemon adds for running jobs.
 */
#pragma once

#include "store/store.h"

enum grouping { BY_JOB, BY_USER, BY_PROJECT, BY_DEPARTMENT, BY_MODEL, GROUPINGS };

const char *grouping_name(enum grouping by);

struct question {
    enum grouping by;
    int64_t since;        /* 0 for all time */
    int64_t limit;        /* of rows */
    char *user, *project; /* NULL for any */
};

/* From a request's parameters. *ret starts as { 0 }, and is the caller's to free even on failure.
 */
int question_read(const json_t *params, struct question *ret, struct error *err);
void question_free(struct question *question);

/* The figures of a running attempt, which only the daemon has. */
json_t *question_use_to_json(const struct attempt_use *use);
/* Fills them in, if `running` has them. */
void question_find_use(const json_t *running, struct attempt_use *use);
