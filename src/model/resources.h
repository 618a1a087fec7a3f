/* resources.h - the resources that are built in, described once for the code that books, limits and
 * shows them. machine.h numbers them. */
#pragma once

#include "base/units.h"
#include "model/job.h"
#include "model/machine.h"

enum resource_unit { UNIT_MILLICORES, UNIT_BYTES, UNIT_COUNT };

struct resource_kind {
    const char *name; /* in the configuration and in JSON */
    const char *noun; /* in sentences, as in "4G of scratch disk" */
    enum resource_unit unit;
    enum reason_code reason; /* of a job that waits for it */
};

extern const struct resource_kind resource_kinds[RESOURCE_FIRST_COUNTED];

/* "0.5", "16G" or "3". */
struct short_text resource_format(size_t resource, int64_t amount);
