/* tesseld.h - hand this process over to the daemon's program. */
#pragma once

#include "base/error.h"

/* Returns only on failure. */
int tesseld_exec(const char *mode, const char *config, const char *last, struct error *err);
