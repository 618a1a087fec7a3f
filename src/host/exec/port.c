#include "host/exec/port.h"

#include <limits.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/map.h"
#include "base/os/file.h"
#include "base/text/escape.h"

/* Above most servers' defaults, and below Kubernetes's node ports. */
enum { FIRST_PORT = 20000, N_PORTS = 10000 };

static int lock_port(int port)
{
    struct sockaddr_un name = { .sun_family = AF_UNIX };
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "tessel-port-%d", port);
    AUTO_CLOSE int lock = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return bind(lock, (struct sockaddr *)&name, sizeof name) == 0 ? take_fd(&lock) : -1;
}

static bool is_bound(const void *address, socklen_t size)
{
    const struct sockaddr *any = address;
    AUTO_CLOSE int probe = socket(any->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return bind(probe, any, size) < 0 && errno == EADDRINUSE;
}

static bool is_in_use(int port)
{
    struct sockaddr_in v4 = { .sin_family = AF_INET, .sin_port = htons((uint16_t)port) };
    struct sockaddr_in6 v6 = { .sin6_family = AF_INET6, .sin6_port = v4.sin_port };
    return is_bound(&v4, sizeof v4) || is_bound(&v6, sizeof v6);
}

/* The kernel may give one of its ephemeral ports to any connection before the job binds it, so
 * those come last. */
int port_claim(const char *seed, int *ret_port, struct error *err)
{
    AUTO_STRBUF struct strbuf range = { 0 };
    file_read("/proc/sys/net/ipv4/ip_local_port_range", 64, &range);
    char *rest;
    long low = strtol(strbuf_text(&range), &rest, 10), high = strtol(rest, NULL, 10);
    unsigned start;
    HASH_FNV(seed, strlen(seed), start);
    for (unsigned i = 0; i < 2 * N_PORTS; i++) {
        int port = FIRST_PORT + (int)((start % N_PORTS + i) % N_PORTS);
        bool is_ephemeral = port >= low && port <= high;
        AUTO_CLOSE int lock = is_ephemeral == (i >= N_PORTS) ? lock_port(port) : -1;
        if (lock >= 0 && !is_in_use(port)) {
            *ret_port = port;
            return take_fd(&lock);
        }
    }
    return error_set(err, EIO, "--port: no port from %d to %d is free; `ss -tan` shows their users",
                     FIRST_PORT, FIRST_PORT + N_PORTS - 1);
}

void port_fill(struct strv *command, int port)
{
    static const char mark[] = "{port}";
    for (size_t i = 0; i < command->count; i++) {
        AUTO_FREE char *word = command->items[i];
        struct strbuf out = { 0 };
        for (const char *at = word; *at; at++) {
            if (strncmp(at, mark, strlen(mark)) == 0 && (at == word || at[-1] != '$')) {
                strbuf_printf(&out, "%d", port);
                at += strlen(mark) - 1;
            } else {
                strbuf_put(&out, *at);
            }
        }
        command->items[i] = strbuf_take(&out);
    }
}

json_t *port_describe(int port, const char *user, const char *host)
{
    char own_name[HOST_NAME_MAX + 1] = "";
    gethostname(own_name, sizeof own_name - 1);
    AUTO_FREE char *address = xasprintf("127.0.0.1:%d", port);
    AUTO_FREE char *login = xasprintf("%s%s%s", user ?: "", user ? "@" : "", host ?: own_name);
    AUTO_FREE char *word = escape_command(&(struct strv){ &login, 1 });
    AUTO_FREE char *line = xasprintf("ssh -N -L %d:%s %s", port, address, word);
    return json_pack("{si ss so}", "port", port, "address", address, "ssh", json_from_text(line));
}

char *port_remark(int port, const char *user, const char *host)
{
    AUTO_JSON json_t *server = port_describe(port, user, host);
    return xasprintf("its address is %s; from another machine, first run: %s",
                     json_get_string(server, "address"), json_show(server, "ssh").text);
}
