#include "ui/web/guard.h"

#include <string.h>
#include <sys/utsname.h>

#include "base/os/address.h"

/* Under any domain, since off loopback a token is needed too. */
static bool is_this_machine(const char *name)
{
    struct utsname host;
    size_t length = strcspn(name, ".");
    return uname(&host) == 0 && strcspn(host.nodename, ".") == length &&
           strncasecmp(name, host.nodename, length) == 0;
}

bool guard_knows_host(const struct guard *guard, const char *header)
{
    if (!header)
        return false;
    bool bracketed = header[0] == '[';
    AUTO_FREE char *name =
        xstrndup(header + bracketed, strcspn(header + bracketed, bracketed ? "]" : ":"));
    for (size_t i = 0; i < guard->hosts.count; i++)
        if (strcasecmp(name, guard->hosts.items[i]) == 0)
            return true;
    union address number;
    if (address_from_number(name, &number))
        return !guard->loopback || address_is_loopback(&number);
    return strcasecmp(name, "localhost") == 0 || (!guard->loopback && is_this_machine(name));
}

bool guard_takes_token(const struct guard *guard, const char *shown)
{
    if (!guard->token)
        return true;
    if (!shown || strlen(shown) != strlen(guard->token))
        return false;
    /* In a time that does not tell how much was right. */
    volatile int difference = 0;
    for (size_t i = 0; shown[i]; i++)
        difference |= shown[i] ^ guard->token[i];
    return !difference;
}

void guard_free(struct guard *guard)
{
    free(guard->token);
    strv_free(&guard->hosts);
}
