/* memory_watch.h - tells the scheduler how much memory jobs and outsiders really use.
 *
 * It looks only when that matters: while jobs wait for room, and when somebody asks. */
#pragma once

#include "daemon/core/service.h"

extern const struct service memory_watch_service;

/* Unless it has just looked. */
void memory_watch_refresh(const struct daemon *daemon);
