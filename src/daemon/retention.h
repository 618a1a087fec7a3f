/* retention.h - removing the logs and samples of old jobs, beside the loop. */
#pragma once

#include "daemon/daemon.h"

struct sweeper *retention_new(struct daemon *daemon);
/* Takes NULL. */
void retention_free(struct sweeper *sweeper);

/* The configuration has changed. */
void retention_stir(struct sweeper *sweeper);
void retention_note_end(struct sweeper *sweeper, int64_t ended_at);
/* Ended attempts have that many bytes more, or fewer. */
void retention_count(struct sweeper *sweeper, int64_t bytes);
