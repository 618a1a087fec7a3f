/* sizing.h - what past runs of a command say about a new submission. */
#pragma once

#include "daemon/core/request.h"

/* For --auto: fills in the CPUs and memory that were not given, and appends a line on that. The
 * spec's project must be resolved. */
void sizing_choose(const struct request *request, struct spec *spec, struct strv *out);

/* Appends a line if past runs used far less than these complete needs. */
void sizing_advise(const struct request *request, const struct spec *spec, struct strv *out);
