/* hook.h - the occasions on which an administrator's command runs. */
#pragma once

enum hook_kind { HOOK_BEFORE_JOB, HOOK_AFTER_JOB, HOOK_ON_EVENT, HOOK_KINDS };

/* From SIGTERM to SIGKILL, for one that is stopped. */
enum { HOOK_KILL_AFTER_MS = 1000 };

/* As in the configuration. */
static inline const char *hook_name(enum hook_kind kind)
{
    return (const char *const[HOOK_KINDS]){ "before_job", "after_job", "on_event" }[kind];
}
