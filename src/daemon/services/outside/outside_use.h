/* outside_use.h - cards that are used without tessel: recording that, and counting it. */
#pragma once

#include "daemon/core/service.h"

extern const struct service outside_use_service;
