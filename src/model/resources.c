#include "model/resources.h"

const struct resource_kind resource_kinds[RESOURCE_FIRST_COUNTED] = {
    [RESOURCE_CPU] = { "cpus", "CPU", UNIT_MILLICORES, REASON_CPUS },
    [RESOURCE_MEM] = { "mem", "memory", UNIT_BYTES, REASON_MEM },
    [RESOURCE_SCRATCH] = { "scratch", "scratch disk", UNIT_BYTES, REASON_SCRATCH },
};

struct short_text resource_format(size_t resource, int64_t amount)
{
    enum resource_unit unit =
        resource < RESOURCE_FIRST_COUNTED ? resource_kinds[resource].unit : UNIT_COUNT;
    return unit == UNIT_BYTES ? format_size(amount)
                              : format_milli(unit == UNIT_COUNT ? 1000 * amount : amount);
}
