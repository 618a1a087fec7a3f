/* erasure.h - erases the environments of jobs that ended long ago, since they hold secrets. */
#pragma once

#include "daemon/core/service.h"
#include <stdint.h>

extern const struct service erasure_service;

/* How long after a job's end. */
int64_t erasure_age_ms(const struct daemon *daemon);
