/* notices.h - runs `--notify` commands, a few at a time, once their jobs' ends are committed. */
#pragma once

#include "daemon/daemon.h"

/* The job has ended. */
void notices_add(struct daemon *daemon, int64_t job);
/* After a commit. */
void notices_send(struct daemon *daemon);
