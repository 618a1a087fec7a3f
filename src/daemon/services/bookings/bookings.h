/* bookings.h - bookings and maintenance: storing them, and telling the scheduler. */
#pragma once

#include "daemon/core/service.h"

extern const struct service bookings_service;
