/* hooks.h - an administrator's commands, before and after each job and on events. */
#pragma once

#include "daemon/core/service.h"

/* The one for events, and the one for the hooks around jobs. */
extern const struct service hooks_service, job_hooks_service;

/* Says that something is the case, such as "card_drained" of the `subject` "GPU-…". The
 * administrator's command hears of it once, and not again until hooks_clear() has ended it. That
 * holds over restarts too, if it is said again within a minute of each. So it may be said as often
 * as is convenient. `text` is a sentence for people. Consumes `details`, an object or NULL, whose
 * members the command gets as well. Never blocks, and works in an outage. */
void hooks_raise(struct daemon *daemon, const char *event, const char *subject, const char *text,
                 json_t *details);
/* It is no longer the case. Costs nothing if it never was. */
void hooks_clear(struct daemon *daemon, const char *event, const char *subject);

/* Appends a note for `tessel status`. Everybody sees that, so it leaves out what the hook wrote. */
void hooks_add_note(json_t *notes, enum hook_kind kind, const char *failure, const char *effect);
