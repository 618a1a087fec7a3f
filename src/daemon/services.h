/* services.h - the table of the daemon's services. */
#pragma once

#include "daemon/core/service.h"

extern const struct service *const daemon_services[];

/* Those that nothing calls, and so have no header. */
extern const struct service doctor_service, notices_service, reports_service, retention_service,
    waits_service;
