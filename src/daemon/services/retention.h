/* retention.h - removes the logs and samples of old jobs, beside the loop. */
#pragma once

#include "daemon/core/service.h"

extern const struct service retention_service;
