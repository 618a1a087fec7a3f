/* The part of the schema that describes hooks. */
#include "base/os/trust.h"
#include "config/schema.h"

enum { HOOK_ARGUMENTS_MAX = 256 };

#define COMMAND(kind)                                                                              \
    AT(hook_settings, commands[kind]), .shape = SHAPE_TEXTS, .max = HOOK_ARGUMENTS_MAX

const struct setting hooks_keys[] = {
    { "before_job", COMMAND(HOOK_BEFORE_JOB), .example = "[./check-disk]" },
    { "after_job", COMMAND(HOOK_AFTER_JOB), .example = "[./reset-cards]" },
    { "on_event", COMMAND(HOOK_ON_EVENT), .example = "[python3, tell-us.py]" },
    { "timeout", AT(hook_settings, timeout_ms), .type = &scalar_span, .positive = true,
      .fallback = "1m" },
    { 0 },
};

int64_t hook_settings_span(const struct hook_settings *hooks)
{
    int count = !!hooks->commands[HOOK_BEFORE_JOB].count + !!hooks->commands[HOOK_AFTER_JOB].count;
    return count * (hooks->timeout_ms + HOOK_KILL_AFTER_MS);
}

int hook_settings_check_trust(const struct hook_settings *hooks, const char *folder,
                              struct error *err)
{
    for (enum hook_kind kind = 0; kind < HOOK_KINDS; kind++)
        if (trust_check_command(&hooks->commands[kind], folder, err) < 0)
            return error_prefix(err, "hooks.%s", hook_name(kind));
    return 0;
}
