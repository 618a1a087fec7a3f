/* question.h - the parameters of a report, and the figures that the daemon adds for running jobs.
 */
#pragma once

#include "store/use.h"

/* BY_TIME is by a day, a month or the like. */
enum grouping { BY_JOB, BY_USER, BY_PROJECT, BY_DEPARTMENT, BY_MODEL, BY_TIME, GROUPINGS };

struct question {
    enum grouping keys[GROUPINGS]; /* at least one, and none twice */
    size_t n_keys;
    enum time_unit unit;
    struct time_range range; /* from 0 to NEVER for all time */
    int64_t limit;           /* of rows */
    char *user, *project;    /* NULL for any */
    char *zone;              /* NULL for the daemon's */
};

/* From a request's parameters. *ret starts as { 0 }, and is the caller's to free even on failure.
 */
int question_read(const json_t *params, struct question *ret, struct error *err);
void question_free(struct question *question);

bool question_is_by(const struct question *question, enum grouping key);
const char *question_key_name(const struct question *question, enum grouping key);

/* The figures of a running attempt, which only the daemon has. */
json_t *question_use_to_json(const struct attempt_use *use);
/* Fills them in, if `running` has them. */
void question_find_use(const json_t *running, struct attempt_use *use);
