/* tessel-web here ADDRESS text|json [FORWARDED], for `tessel web`; tessel-web serve, for the
 * daemon. FORWARDED is the address on another machine that ssh leads here. */
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "api/dashboard.h"
#include "api/failure.h"
#include "base/os/address.h"
#include "base/os/identity.h"
#include "ui/web/web.h"

static int serve(int listener, struct guard *guard, struct client *client, bool shared,
                 struct error *err)
{
    union address address = address_of(listener);
    guard->loopback = address_is_loopback(&address);
    /* Or the end of a long answer waits for the browser's delayed acknowledgement. */
    setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    return site_serve(listener, guard, client, shared, err);
}

static int serve_for_daemon(struct error *err)
{
    AUTO(guard_free) struct guard guard = { 0 };
    AUTO_JSON json_t *settings = isatty(STDIN_FILENO) ? NULL : json_loadf(stdin, 0, NULL);
    if (!json_to_strv(json_object_get(settings, "hosts"), &guard.hosts))
        return error_set(err, EINVAL, "tessel-web is not run by hand; use `tessel web`");
    guard.token = json_get_text(settings, "token");
    if (identity_assume(&(struct identity){ .uid = NOBODY, .gid = NOBODY }) < 0)
        return error_set(err, EPERM, "tessel-web cannot give up root: %m");
    return serve(DASHBOARD_LISTENER_FD, &guard, client_over(DASHBOARD_DAEMON_FD), true, err);
}

/* It acts as its user, so it needs a token wherever it listens. */
static int serve_here(const char *address, const char *forwarded, bool as_json, struct error *err)
{
    AUTO(guard_free) struct guard guard = { 0 };
    AUTO_CLIENT struct client *client = NULL;
    AUTO_CLOSE int listener = address_listen(address, err);
    if (listener < 0 || client_open(CLIENT_START_DAEMON, &client, err) < 0 ||
        dashboard_new_token(&guard.token, err) < 0)
        return error_result(err);
    AUTO_FREE char *url = forwarded ? xasprintf("http://%s/?token=%s", forwarded, guard.token)
                                    : dashboard_url(listener, guard.token);
    if (as_json)
        printf("{\"url\": \"%s\"}\n", url);
    else
        puts(url);
    fflush(stdout);
    if (isatty(STDERR_FILENO))
        fputs("tessel: open that in a browser; Ctrl-C ends it\n", stderr);
    return serve(take_fd(&listener), &guard, TAKE(client), false, err);
}

int main(int argc, char **argv)
{
    struct error err;
    bool here = (argc == 4 || argc == 5) && strcmp(argv[1], "here") == 0;
    if ((here ? serve_here(argv[2], argv[4], strcmp(argv[3], "json") == 0, &err)
              : serve_for_daemon(&err)) == 0)
        return EXIT_SUCCESS;
    failure_print(&err, here && strcmp(argv[3], "json") == 0);
    return err.code == EINVAL ? EXIT_USAGE : EXIT_FAILURE;
}
