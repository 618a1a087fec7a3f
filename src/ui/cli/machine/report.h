/* report.h - prints a report. */
#pragma once

#include "ui/cli/cli.h"

/* As text, CSV or JSON, with any remarks on stderr. Rows may have a `host`, and they and the advice
 * a `ref` to show in place of their `job`. */
void report_print(const struct args *args, const json_t *report);
