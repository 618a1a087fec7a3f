#include "daemon/services/dashboard.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "api/dashboard.h"
#include "base/json/json.h"
#include "base/log.h"
#include "base/os/address.h"
#include "base/text/text.h"
#include "daemon/services/programs.h"
#include "daemon/services/timer.h"

#define TOKEN_FILE "web.token"
enum { TOKEN_MIN_BYTES = 16, TOKEN_MAX_BYTES = 256, RETRY_SOON_MS = 100, RETRY_RARELY_MS = 30000 };

struct dashboard {
    struct daemon *daemon;
    char *listen; /* the setting that `listener` was made for */
    int listener;
    struct connection *connection;
    char *address, *problem;
    struct timer *timer;
    int64_t retry_ms;
};

static int write_token(char **ret, struct error *err)
{
    if (dashboard_new_token(ret, err) < 0)
        return error_result(err);
    AUTO_CLOSE int file = open(TOKEN_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return file < 0 || dprintf(file, "%s\n", *ret) < 0
               ? error_set(err, EIO, "cannot write " TOKEN_FILE " in the state folder: %m")
               : 0;
}

/* It lasts, so that bookmarks and Prometheus go on working. *ret is the caller's to free anyway. */
static int provide_token(char **ret, struct error *err)
{
    static const char spaces[] = " \t\n";
    static const struct text_limit limit = { TOKEN_MAX_BYTES, "remove it to get a new token" };
    AUTO_STRBUF struct strbuf file = { 0 };
    int result = text_read(TOKEN_FILE, limit, &file, err);
    if (result == -ENOENT || (result == 0 && !file.length))
        return write_token(ret, err);
    if (result < 0)
        return error_set(err, EIO, "in the state folder, %s", err->text);
    const char *text = file.data + strspn(file.data, spaces);
    size_t length =
        strspn(text, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-_");
    if (length < TOKEN_MIN_BYTES || text[length + strspn(text + length, spaces)])
        return error_set(err, EIO,
                         TOKEN_FILE " in the state folder does not hold %d to %d letters and "
                                    "digits; remove it to get a new token",
                         TOKEN_MIN_BYTES, TOKEN_MAX_BYTES);
    *ret = xstrndup(text, length);
    return 0;
}

static int start_program(struct dashboard *dashboard, const char *token, struct error *err)
{
    struct daemon *daemon = dashboard->daemon;
    json_t *settings = json_pack("{ss? so}", "token", token, "hosts",
                                 json_from_strv(&daemon_config(daemon)->web.hosts));
    struct spawn order = { .fds[DASHBOARD_LISTENER_FD] = dashboard->listener,
                           .n_fds = DASHBOARD_DAEMON_FD + 1,
                           .cwd = "/" };
    int socket = program_serve("tessel-web", settings, order, &(pid_t){ 0 }, err);
    if (socket < 0)
        return socket;
    dashboard->connection = server_adopt_onlooker(daemon_server(daemon), socket);
    return dashboard->connection ? 0 : error_set(err, EIO, "cannot talk to tessel-web");
}

/* The system service's shows only what any user of the machine may see. */
static bool needs_token(const struct dashboard *dashboard)
{
    union address address = address_of(dashboard->listener);
    return !paths_are_system(daemon_paths(dashboard->daemon)) || !address_is_loopback(&address);
}

static int launch(struct dashboard *dashboard, struct error *err)
{
    AUTO_FREE char *token = NULL;
    if (dashboard->listener < 0 &&
        (dashboard->listener = address_listen(dashboard->listen, err)) < 0)
        return error_result(err);
    if ((needs_token(dashboard) && provide_token(&token, err) < 0) ||
        start_program(dashboard, token, err) < 0)
        return error_result(err);
    dashboard->address = dashboard_url(dashboard->listener, token);
    return 0;
}

static void retry_later(struct dashboard *dashboard)
{
    timer_set(dashboard->timer, dashboard->retry_ms);
    dashboard->retry_ms = MIN(dashboard->retry_ms * 2, RETRY_RARELY_MS);
}

static void on_timer(void *argument)
{
    struct dashboard *dashboard = argument;
    AUTO_FREE char *said = TAKE(dashboard->problem);
    struct error err;
    free(TAKE(dashboard->address));
    if (launch(dashboard, &err) == 0) {
        log_line("the dashboard is at %s", dashboard->address);
        return;
    }
    dashboard->problem = xasprintf("there is no dashboard: %s", err.text);
    if (!said || strcmp(said, dashboard->problem) != 0)
        log_line("%s", dashboard->problem);
    drop_fd(&dashboard->listener);
    retry_later(dashboard);
}

static void *create(struct daemon *daemon)
{
    struct dashboard *dashboard = xmalloc(sizeof *dashboard);
    *dashboard = (struct dashboard){ daemon, .listener = -1,
                                     .timer = timer_new(daemon_loop(daemon), on_timer, dashboard) };
    return dashboard;
}

static void stop(struct dashboard *dashboard)
{
    timer_set(dashboard->timer, NEVER);
    free(TAKE(dashboard->address));
    free(TAKE(dashboard->problem));
    if (dashboard->connection)
        connection_close(TAKE(dashboard->connection));
}

static void destroy(void *context)
{
    struct dashboard *dashboard = context;
    stop(dashboard);
    drop_fd(&dashboard->listener);
    timer_free(dashboard->timer);
    free(dashboard->listen);
    free(dashboard);
}

static void configure(void *context, const json_t *resolved)
{
    (void)resolved;
    struct dashboard *dashboard = context;
    const char *listen = daemon_config(dashboard->daemon)->web.listen;
    stop(dashboard);
    if (!listen || !dashboard->listen || strcmp(listen, dashboard->listen) != 0)
        drop_fd(&dashboard->listener);
    free(dashboard->listen);
    dashboard->listen = xstrdup(listen);
    dashboard->retry_ms = RETRY_SOON_MS;
    if (listen)
        on_timer(dashboard);
}

static void on_closed(void *context, struct connection *connection)
{
    struct dashboard *dashboard = context;
    if (connection != dashboard->connection)
        return;
    log_line("tessel-web has died, and is started again");
    dashboard->connection = NULL;
    retry_later(dashboard);
}

void dashboard_describe(const struct daemon *daemon, json_t *ping)
{
    const struct dashboard *dashboard = daemon_service(daemon, &dashboard_service);
    if (dashboard->address)
        json_object_set_new(ping, "dashboard", json_from_text(dashboard->address));
    if (dashboard->problem && !json_object_get(ping, "warning"))
        json_object_set_new(ping, "warning", json_from_text(dashboard->problem));
}

static void add_problem(const void *context, json_t *sentences)
{
    const struct dashboard *dashboard = context;
    if (dashboard->problem)
        json_array_append_new(sentences, json_from_text(dashboard->problem));
}

const struct service dashboard_service = {
    .name = "dashboard",
    .create = create,
    .destroy = destroy,
    .configure = configure,
    .client_closed = on_closed,
    .add_notes = add_problem,
    .add_warnings = add_problem,
};
