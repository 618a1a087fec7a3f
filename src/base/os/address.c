#include "base/os/address.h"

#include <arpa/inet.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/text/units.h"

bool address_from_number(const char *text, union address *ret)
{
    *ret = (union address){ .v6 = { 0 } };
    if (inet_pton(AF_INET, text, &ret->v4.sin_addr) == 1)
        ret->any.sa_family = AF_INET;
    else if (inet_pton(AF_INET6, text, &ret->v6.sin6_addr) == 1)
        ret->any.sa_family = AF_INET6;
    return ret->any.sa_family != 0;
}

int address_parse(const char *text, union address *ret, struct error *err)
{
    const char *colon = strrchr(text, ':');
    bool bracketed = colon && text[0] == '[' && colon[-1] == ']';
    AUTO_FREE char *host =
        colon ? xstrndup(text + bracketed, (size_t)(colon - text) - 2 * (size_t)bracketed) : NULL;
    bool local = !host || strcasecmp(host, "localhost") == 0;
    int64_t port;
    if (parse_integer(colon ? colon + 1 : text, 0, UINT16_MAX, &port, err) < 0 ||
        !address_from_number(local ? "127.0.0.1" : host, ret) ||
        bracketed != (ret->any.sa_family == AF_INET6))
        return error_set(err, EINVAL,
                         "'%.80s' is not an address and a port; write 127.0.0.1:7878, or "
                         "0.0.0.0:7878 to let in other machines",
                         text);
    *(bracketed ? &ret->v6.sin6_port : &ret->v4.sin_port) = htons((uint16_t)port);
    return 0;
}

bool address_is_loopback(const union address *address)
{
    return address->any.sa_family == AF_INET
               ? ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
               : IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

int address_listen(const char *text, struct error *err)
{
    union address address;
    if (address_parse(text, &address, err) < 0)
        return error_result(err);
    AUTO_CLOSE int fd =
        socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
        bind(fd, &address.any, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0)
        return error_set(err, EIO, "cannot listen on %s: %m; choose another address or port", text);
    return take_fd(&fd);
}

union address address_of(int listener)
{
    union address address = { .v6 = { 0 } };
    getsockname(listener, &address.any, &(socklen_t){ sizeof address });
    return address;
}

char *address_for_visitors(const union address *address)
{
    bool v4 = address->any.sa_family == AF_INET;
    int port = ntohs(v4 ? address->v4.sin_port : address->v6.sin6_port);
    struct utsname host;
    if ((v4 ? !address->v4.sin_addr.s_addr : IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr)) &&
        uname(&host) == 0)
        return xasprintf("%s:%d", host.nodename, port);
    char number[INET6_ADDRSTRLEN] = "";
    inet_ntop(address->any.sa_family,
              v4 ? (const void *)&address->v4.sin_addr : (const void *)&address->v6.sin6_addr,
              number, sizeof number);
    return xasprintf(v4 ? "%s:%d" : "[%s]:%d", number, port);
}
