/* failure.h - how each program that a user's command ends up in says that it has failed. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* The error of a host that -H cannot reach or use, and the status that tells of it. */
enum { EUNREACHED = EHOSTUNREACH, EXIT_UNREACHED = 69 };

/* One line, which the caller frees: "tessel: ...", or {"error": ...} as on the wire. ETIME has the
 * code "timeout", and EUNREACHED "unreachable". */
char *failure_line(const struct error *err, bool as_json);

/* To stderr, even as JSON: stdout may hold half a result, or be a job's. */
void failure_print(const struct error *err, bool as_json);
