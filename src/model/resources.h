/* resources.h - the built-in resources, described once for all that books, limits and shows them.
 *
 * The scheduler books one vector of integers: these, and then the configuration's counted
 * resources. The row of a resource of the whole machine gives it the keys machine.NAME and
 * limits.per_user.NAME, and its place in `status` and in what a policy script is told. */
#pragma once

#include "base/text/units.h"
#include "model/job.h"

/* Those of a node come first. */
enum { RESOURCE_CPU, RESOURCE_MEM, RESOURCE_SCRATCH, RESOURCE_FIRST_COUNTED };
enum { NODE_RESOURCES = RESOURCE_SCRATCH, COUNTED_MAX = 64 };

enum resource_unit { UNIT_MILLICORES, UNIT_BYTES, UNIT_COUNT };

/* Whether each node has an amount of its own, or all share the machine's. */
enum resource_scope { SCOPE_NODE, SCOPE_MACHINE };

struct resource_kind {
    const char *name; /* in the configuration and in JSON, and its option's */
    const char *noun; /* in sentences, as in "4G of scratch disk" */
    enum resource_unit unit;
    enum reason_code reason; /* of a job that waits for it */
    enum resource_scope scope;
    size_t need; /* the offset in struct needs of the amount that a job books */
};

extern const struct resource_kind resource_kinds[RESOURCE_FIRST_COUNTED];

/* Whether it is built in and shared by all nodes, as scratch disk is. Quotas leave these out. */
bool resource_is_machine_wide(size_t resource);

/* What an amount is divided by, for people and in JSON. */
int64_t resource_scale(size_t resource);
/* "0.5", "16G" or "3". */
struct short_text resource_format(size_t resource, int64_t amount);
