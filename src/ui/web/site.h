/* site.h - the HTTP server: its routes and its limits. docs/dashboard.md lists them. */
#pragma once

#include "api/client.h"
#include "ui/web/guard.h"

/* Takes `listener` and `client`, and serves until a signal or, with `only`, the client's end. */
int site_serve(int listener, const struct guard *guard, struct client *client, bool only,
               struct error *err);
