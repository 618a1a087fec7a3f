/* report_csv.h - a report as CSV, and the columns that it shares with the table. */
#pragma once

#include "base/json/json.h"

enum { REPORT_COLUMNS_MAX = 32 };

/* Of a row, or if `section` is not NULL, of that section of it. */
const json_t *report_member(const json_t *row, const char *section, const char *key);
/* The members that say what a row is about. A job brings those in `of_job`, which ends with NULL.
 */
struct strv report_list_keys(const json_t *report, const char *const *of_job);

void report_write_csv(struct strbuf *out, const json_t *report);
