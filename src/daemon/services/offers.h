/* offers.h - unstored jobs whose grant is a lease, held by a client for as long as it is connected.
 */
#pragma once

#include "daemon/core/service.h"

extern const struct service offers_service;

/* NULL unless `id` is an offer's. */
const struct spec *offers_spec(const struct daemon *daemon, int64_t id);

/* Fails unless the offer is this connection's. */
int offers_check_holder(const struct daemon *daemon, int64_t id,
                        const struct connection *connection, struct error *err);

/* Withdraws it, unless it has just become a job. */
void offers_drop(struct daemon *daemon, int64_t id);

/* Of an offer that exists. */
int64_t offers_owner(const struct daemon *daemon, int64_t id);
