/* census.h - who uses which card without tessel at this moment, and what that counts as. */
#pragma once

#include "daemon/core/daemon.h"
#include "model/outside.h"

/* Differs whenever a census may. Cheap: it reads no file. Sets *unsure if time alone may change
 * it. */
uint64_t census_digest(const struct daemon *daemon, bool *unsure);

/* One entry for each card and person, and one for all on a card that is nobody's; with no times.
 * Sets *unsure if a user's name is still being looked up. The caller frees the items. */
struct outside_stretches census_take(struct daemon *daemon, bool *unsure);
