/* waits.h - `tessel wait` inside jobs, and telling one that it would never end. */
#pragma once

#include "daemon/core/service.h"

extern const struct service waits_service;
