/* reservation.h - bookings and maintenance as Slurm's reservations, for sinfo and scontrol. */
#pragma once

#include "base/json/json.h"
#include "ui/slurm/query/layout.h"

#define NO_RESERVATIONS "No reservations in the system"

/* A row is a booking, as the daemon gives it. */
extern const struct field reservation_fields[];

/* An array of those that are not over. */
int reservations_fetch(json_t **ret, struct error *err);

/* What `sinfo -T` prints. */
int reservations_print(bool with_header, struct error *err);
