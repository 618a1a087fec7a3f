/* limits.h - the limits that refuse a request. Those that make a job wait are the scheduler's. */
#pragma once

#include "daemon/core/daemon.h"

/* Each fails with ERANGE. */
int limits_check_time(const struct daemon *daemon, int64_t asked_ms, struct error *err);
int limits_check_queue(struct daemon *daemon, int64_t uid, int64_t more, struct error *err);

/* What becomes of a time limit that nobody has just asked for; 0 stands for none. */
int64_t limits_cap_time(const struct daemon *daemon, int64_t ms);
