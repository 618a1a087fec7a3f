/* address.h - where a TCP server listens. No name but "localhost" is ever looked up. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

#include "base/error.h"

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* "127.0.0.1:7878", "[::1]:7878", "localhost:7878", or a port alone, which is on loopback. */
int address_parse(const char *text, union address *ret, struct error *err);

/* From a number alone, of either family and without brackets. */
bool address_from_number(const char *text, union address *ret);

bool address_is_loopback(const union address *address);

/* Returns a descriptor that does not block. Port 0 takes a free one. */
int address_listen(const char *text, struct error *err);

union address address_of(int listener);

/* "127.0.0.1:7878", with this host's name in place of 0.0.0.0. The caller frees it. */
char *address_for_visitors(const union address *address);
