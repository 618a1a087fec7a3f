/* dashboard.h - keeping tessel-web running, where web.listen is set.
 *
 * The daemon makes its two sockets, so it needs no privilege, and it ends when its connection does.
 * On that connection it is an onlooker. */
#pragma once

#include "daemon/core/service.h"

extern const struct service dashboard_service;

/* Adds to a ping's answer where it is, or, unless that has a warning, why it is not. */
void dashboard_describe(const struct daemon *daemon, json_t *ping);
