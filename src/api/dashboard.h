/* dashboard.h - the dashboard's token and address, shared by tessel-web and the daemon. */
#pragma once

#include "base/os/paths.h"

/* When the daemon starts tessel-web, it passes these descriptors, and {"token", "hosts"} on stdin.
 */
enum { DASHBOARD_LISTENER_FD = 3, DASHBOARD_DAEMON_FD };

/* The caller frees each. `token` may be NULL. */
int dashboard_new_token(char **ret, struct error *err);
char *dashboard_url(int listener, const char *token);
