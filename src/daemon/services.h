/* services.h - the table of the daemon's services. */
#pragma once

#include "daemon/core/service.h"

extern const struct service *const daemon_services[];
