/* hooks.h - an administrator's commands, before and after each job and on events. */
#pragma once

#include "daemon/core/service.h"

extern const struct service hooks_service;
