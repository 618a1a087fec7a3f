#include "daemon/services/hooks/hooks.h"

void hooks_raise(struct daemon *daemon, const char *event, const char *subject, const char *text,
                 json_t *details)
{
    (void)daemon, (void)event, (void)subject, (void)text;
    json_decref(details);
}

void hooks_clear(struct daemon *daemon, const char *event, const char *subject)
{
    (void)daemon, (void)event, (void)subject;
}

const struct service hooks_service = { .name = "hooks" };
