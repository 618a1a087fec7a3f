/* The part of the schema that describes hooks. */
#include "config/schema.h"

const struct setting hooks_keys[] = {
    { "timeout", AT(hook_settings, timeout_ms), .type = &scalar_span, .positive = true },
    { 0 },
};
