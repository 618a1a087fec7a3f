/* inquiries.h - questions about the past, which tessel-report answers beside the loop. */
#pragma once

#include "daemon/daemon.h"

/* Those of this connection, or with NULL all. */
void inquiries_drop(struct daemon *daemon, const struct connection *connection);
