/* signame.h - signals by name. */
#pragma once

#include "base/text/units.h"

/* "TERM", "sigterm" or "15". */
int parse_signal(const char *text, int *ret_signal, struct error *err);

/* "SIGTERM", or "signal 40" for one with no name. */
struct short_text format_signal(int signal);
