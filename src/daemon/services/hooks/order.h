/* order.h - what tessel-hook is told to run, and what the hook is given. */
#pragma once

#include "daemon/core/daemon.h"

static inline bool hook_is_set(const struct daemon *daemon, enum hook_kind kind)
{
    return daemon_config(daemon)->hooks.commands[kind].count;
}

/* For a job that holds a grant. `outcome` may be NULL. */
json_t *order_for_job(const struct daemon *daemon, enum hook_kind kind, int64_t id,
                      const struct outcome *outcome);
/* `event` has "event", "text" and any details. */
json_t *order_for_event(const struct daemon *daemon, json_t *event);
