#include "daemon/services/bookings/bookings.h"

const struct service bookings_service = { .name = "bookings" };
