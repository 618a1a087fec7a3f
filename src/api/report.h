/* report.h - from a report as people ask for it to the parameters of the operation. */
#pragma once

#include "base/json/json.h"
#include "base/time_unit.h"

enum { REPORT_ROWS_MAX = 100000 };

/* The values of the options of `tessel report`; NULL for any that is not given. */
struct report_words {
    const char *by, *since, *until, *in, *user, *project, *limit;
};

/* In the present time zone. */
int report_question(const struct report_words *words, json_t **ret, struct error *err);

/* The one among these keys; TIME_UNITS if they have none. */
enum time_unit report_time_unit(const char *keys);
