/* logs.h - where jobs' output goes, and keeping each user's within limits.per_user.log_space. */
#pragma once

#include "daemon/daemon.h"

/* Where an attempt's output goes; NULL for an attached job. The caller frees it. A log in the state
 * folder is named from there, unless `absolute`. */
char *logs_path(const struct daemon *daemon, const struct job_record *job, int attempt,
                bool absolute);

/* What one user's running jobs may write together; 0 for no limit. */
int64_t logs_running_space(const struct daemon *daemon);

/* Counts the log of an attempt that has ended, and removes its owner's oldest to make room. */
void logs_settle(struct daemon *daemon, struct attempt_id ended);
