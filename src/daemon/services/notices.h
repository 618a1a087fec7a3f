/* notices.h - runs `--notify` commands as their owners, a few at a time for each.
 *
 * A notice is stored in the same commit as its job's end, and dropped once tessel-owner has run it.
 */
#pragma once

#include "daemon/core/service.h"

extern const struct service notices_service;
