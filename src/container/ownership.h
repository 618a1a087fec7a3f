/* ownership.h - the users of a CI job's containers, and the files that they leave. */
#pragma once

#include "container/keeper.h"

enum { OTHER_IDS = 65535 }; /* in a container, besides root */

/* What a container's user and group 1 are outside. */
uid_t ownership_first_id(const struct keeper *keeper);

/* Gives the CI user whatever those own in the mounted folder, so that it can be read and removed.
 */
void ownership_restore(const struct keeper *keeper);
