/* login_gpus.h - `machine.login_gpus`: denies the cards to logins, or says why it cannot. */
#pragma once

#include "daemon/core/service.h"

extern const struct service login_gpus_service;

/* For tessel-doctor: null under `allow`, and otherwise any `cause` why it cannot be had, with the
 * `fix`. */
json_t *login_gpus_facts(const struct daemon *daemon);
