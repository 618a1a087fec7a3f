/* hooks.h - an administrator's commands, which run before and after jobs and on events. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/text/strv.h"
#include "model/hook.h"

struct hook_settings {
    struct strv commands[HOOK_KINDS];
    int64_t timeout_ms;
};

/* How much longer they may make a job hold its room. */
int64_t hook_settings_span(const struct hook_settings *hooks);
/* For root: fails if somebody else could change one of them. `folder` ends with a slash. */
int hook_settings_check_trust(const struct hook_settings *hooks, const char *folder,
                              struct error *err);
