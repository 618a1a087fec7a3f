/* doctor.h - `tessel doctor`: tessel-doctor tries each mechanism beside the loop, with the daemon's
 * own rights. */
#pragma once

#include "daemon/core/service.h"

extern const struct service doctor_service;
