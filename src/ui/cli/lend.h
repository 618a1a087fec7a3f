/* lend.h - `tessel run --image`: the command is the container's child, not this process's, which
 * lends it its standard descriptors and passes on its signals. */
#pragma once

#include "api/client.h"
#include "model/job.h"

/* After the grant. ECONNRESET: the shim went away first, and the command has not run. */
int lend_start(struct client *client, struct error *err);

/* Until the shim says how it ended, or is gone. */
void lend_see_through(struct client *client, struct outcome *ret);
