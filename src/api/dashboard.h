/* dashboard.h - what tessel-web and those who start it agree on. */
#pragma once

#include "base/os/paths.h"

/* The daemon's one gets these, and {"token", "hosts"} on stdin. */
enum { DASHBOARD_LISTENER_FD = 3, DASHBOARD_DAEMON_FD };

/* Only the system service's loopback is open to nobody but those who may look anyway. */
bool dashboard_needs_token(const struct paths *paths, int listener);

/* The caller frees each. `token` may be NULL. */
int dashboard_new_token(char **ret, struct error *err);
char *dashboard_url(int listener, const char *token);
