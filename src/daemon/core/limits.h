/* limits.h - the limits that refuse a request. Those that make a job wait are the scheduler's. */
#pragma once

#include "daemon/core/daemon.h"

/* Each fails with ERANGE. `partition` is where the job runs or asks to, or NULL. */
int limits_check_time(const struct daemon *daemon, int64_t uid, const struct needs *needs,
                      const char *partition, struct error *err);
int limits_check_queue(struct daemon *daemon, int64_t uid, int64_t more, struct error *err);

/* What becomes of a time limit that nobody has asked for, in complete needs; 0 stands for none. It
 * is cut to every max_time that holds, and to what lets the job into some partition. */
int64_t limits_cap_time(const struct daemon *daemon, int64_t uid, const struct needs *needs);
