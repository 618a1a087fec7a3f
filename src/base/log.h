/* log.h - a line for the log of a program that has no user at hand. */
#pragma once

#include "base/error.h"

#define DAEMON_LOG_FILE "daemon.log"

/* Opens the log for appending, in the working directory, which errors call `state_dir`. Returns the
 * descriptor. */
int log_open(const char *state_dir, struct error *err);

/* Writes the time, the program and the message to stderr, in one write. */
PRINTF_LIKE(1, 2) void log_line(const char *fmt, ...);
