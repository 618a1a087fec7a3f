/* inspect.h - `tessel config check` and `show`, which need no running daemon.
 *
 * They live in tesseld so that the client need not link the configuration's libraries. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

int inspect_check(const char *path, bool as_json, struct error *err);
int inspect_show(const char *path, bool as_json, struct error *err);
/* Prints its `hosts` as JSON, without looking at the hardware. */
int inspect_hosts(const char *path, struct error *err);
