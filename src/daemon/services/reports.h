/* reports.h - questions about the past, which tessel-report answers beside the loop. */
#pragma once

#include "daemon/core/service.h"

extern const struct service reports_service;
