/* lifeline.h - what keeps a daemon the only one of its state folder, and what ends it. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct event_base;
struct lifeline;

/* Locks the open state folder, or fails with EBUSY. From then on, sets *stopping on SIGTERM, SIGINT
 * or SIGHUP and when the lock file or the socket is deleted. */
int lifeline_new(struct event_base *loop, int folder, const char *path, bool *stopping,
                 struct lifeline **ret, struct error *err);
/* Takes NULL. */
void lifeline_free(struct lifeline *lifeline);
