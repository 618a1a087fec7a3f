/* hooks.h - an administrator's commands, which run before and after jobs and on events. */
#pragma once

#include <stdint.h>

struct hook_settings {
    int64_t timeout_ms;
};
