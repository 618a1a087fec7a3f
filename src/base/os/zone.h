/* zone.h - time zones, by the names that $TZ takes. NULL stands for the machine's own. */
#pragma once

#include "base/error.h"

enum { ZONE_MAX_BYTES = 100 };

/* This process's, such as "Europe/Berlin"; NULL if it is the machine's, and that has no name. The
 * caller frees it. */
char *zone_name(void);

/* Fails with EINVAL for a path, or for a name that the C library would silently take as UTC. */
int zone_check(const char *zone, struct error *err);

/* Local times are those of the zone, until zone_leave() is given what this returns. */
char *zone_enter(const char *zone);
void zone_leave(char **outer);
