/* dashboard.h - keeping tessel-web running, where web.listen is set.
 *
 * The daemon makes its two sockets, so it needs no privilege, and it ends when its connection does.
 * On that connection it is an onlooker. */
#pragma once

#include "daemon/daemon.h"

struct dashboard *dashboard_new(struct daemon *daemon);
/* Takes NULL. */
void dashboard_free(struct dashboard *dashboard);

/* At the start, and when the configuration has changed. */
void dashboard_restart(struct dashboard *dashboard);
void dashboard_note_closed(struct dashboard *dashboard, const struct connection *connection);

bool dashboard_owns(const struct dashboard *dashboard, const struct connection *connection);
/* Where it is, and why it is not; each may be NULL. */
const char *dashboard_address(const struct dashboard *dashboard);
const char *dashboard_problem(const struct dashboard *dashboard);
