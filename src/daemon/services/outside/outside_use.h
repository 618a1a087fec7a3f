/* outside_use.h - cards that are used without tessel: recording that, and counting it.
 *
 * A stretch lasts while one person has a process on one card, and their part of it stays the same.
 * Its row always ends at a moment when it was seen, so a daemon that dies loses at most the time
 * since it last stored it. */
#pragma once

#include "daemon/core/service.h"

extern const struct service outside_use_service;

/* The stretches that count against somebody now, for `tessel quota`. */
json_t *outside_use_json(const struct daemon *daemon);
