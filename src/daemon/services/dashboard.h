/* dashboard.h - keeping tessel-web running, where web.listen is set.
 *
 * The daemon makes its two sockets, so it needs no privilege, and it ends when its connection does.
 * On that connection it is an onlooker. */
#pragma once

#include "daemon/core/daemon.h"
#include "daemon/core/service.h"

extern const struct service dashboard_service;

static inline struct dashboard *dashboard_of(const struct daemon *daemon)
{
    return daemon_service(daemon, &dashboard_service);
}

/* Where it is, and why it is not; each may be NULL. */
const char *dashboard_address(const struct dashboard *dashboard);
const char *dashboard_problem(const struct dashboard *dashboard);
