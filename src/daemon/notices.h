/* notices.h - runs `--notify` commands as their owners, a few at a time for each, once their jobs'
 * ends are committed. */
#pragma once

#include "daemon/daemon.h"

/* For the ACTION_RECORD that ends a job. */
void notices_add(struct daemon *daemon, const struct action *end);
/* After a commit. */
void notices_send(struct daemon *daemon);
void notices_free(struct daemon *daemon);
