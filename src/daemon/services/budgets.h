/* budgets.h - what each project has spent of its budget. */
#pragma once

#include "daemon/core/service.h"

extern const struct service budgets_service;
