/* shutdown.h - telling a job's own failure from one that a shutdown has caused.
 *
 * A failure that is first read after a reboot is put down to the shutdown, since that stops the
 * daemon before the jobs. A shim that knows better says so in the record. */
#pragma once

#include "model/job.h"
#include "model/launch.h"

/* For a shim that may have no daemon, before it writes the outcome. Its signals must be blocked. */
void shutdown_rule_out(int record_fd, const struct launch *launch, const struct outcome *outcome);
bool shutdown_was_ruled_out(int64_t job, int attempt);
