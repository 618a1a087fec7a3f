#include "model/resources.h"

#include "model/needs.h"

#define NEED(field) offsetof(struct needs, field)

const struct resource_kind resource_kinds[RESOURCE_FIRST_COUNTED] = {
    [RESOURCE_CPU] = { "cpus", "CPU", UNIT_MILLICORES, REASON_CPUS, SCOPE_NODE, NEED(cpu_milli) },
    [RESOURCE_MEM] = { "mem", "memory", UNIT_BYTES, REASON_MEM, SCOPE_NODE, NEED(mem) },
    [RESOURCE_SCRATCH] = { "scratch", "scratch disk", UNIT_BYTES, REASON_SCRATCH, SCOPE_MACHINE,
                           NEED(scratch) },
};

static enum resource_unit unit_of(size_t resource)
{
    return resource < RESOURCE_FIRST_COUNTED ? resource_kinds[resource].unit : UNIT_COUNT;
}

bool resource_is_machine_wide(size_t resource)
{
    return resource < RESOURCE_FIRST_COUNTED && resource_kinds[resource].scope == SCOPE_MACHINE;
}

int64_t resource_scale(size_t resource)
{
    return unit_of(resource) == UNIT_MILLICORES ? 1000 : 1;
}

struct short_text resource_format(size_t resource, int64_t amount)
{
    return unit_of(resource) == UNIT_BYTES
               ? format_size(amount)
               : format_milli(amount * (1000 / resource_scale(resource)));
}
