/* guard.h - the dashboard's access control: the Host header and the token. */
#pragma once

#include <stdbool.h>

#include "base/text/strv.h"

struct guard {
    char *token;       /* NULL if none is needed */
    struct strv hosts; /* names under which it may be asked, besides numbers and localhost */
    bool loopback;
};

/* A page of another site can reach this one through a name of its own; its Host gives that away. */
bool guard_knows_host(const struct guard *guard, const char *header);

/* `shown` may be NULL. */
bool guard_takes_token(const struct guard *guard, const char *shown);

void guard_free(struct guard *guard);
