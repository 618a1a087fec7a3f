#include "api/dashboard.h"

#include <sys/random.h>

#include "base/os/address.h"
#include "base/text/strbuf.h"

int dashboard_new_token(char **ret, struct error *err)
{
    unsigned char bytes[16];
    if (getrandom(bytes, sizeof bytes, 0) != sizeof bytes)
        return error_set(err, EIO, "cannot get random bytes for a token: %m");
    struct strbuf token = { 0 };
    for (size_t i = 0; i < sizeof bytes; i++)
        strbuf_printf(&token, "%02x", bytes[i]);
    *ret = strbuf_take(&token);
    return 0;
}

char *dashboard_url(int listener, const char *token)
{
    union address address = address_of(listener);
    AUTO_FREE char *host = address_for_visitors(&address);
    return xasprintf("http://%s/%s%s", host, token ? "?token=" : "", token ?: "");
}
