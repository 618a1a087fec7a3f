#include "ui/web/web.h"

#include <event2/event.h>
#include <event2/keyvalq_struct.h>
#include <event2/listener.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"

/* The files of page/, and Chart.js, as they were when this was built. */

struct asset {
    const char *name, *start, *end;
};

#define ASSET(symbol, name, path)                                                                  \
    __asm__(".pushsection .rodata\n" #symbol "_start: .incbin \"" path "\"\n" #symbol              \
            "_end:\n.popsection");                                                                 \
    __attribute__((visibility("hidden"))) extern const char symbol##_start[], symbol##_end[];
#include <assets.inc>
#undef ASSET

#define ASSET(symbol, name, path) { name, symbol##_start, symbol##_end },
static const struct asset assets[] = {
#include <assets.inc>
};

/* NULL if there is none of that name. */
static const struct asset *asset_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(assets); i++)
        if (strcmp(assets[i].name, name) == 0)
            return &assets[i];
    return NULL;
}

static const char *asset_type(const struct asset *asset)
{
    static const char *const types[][2] = { { ".html", "text/html; charset=utf-8" },
                                            { ".css", "text/css; charset=utf-8" },
                                            { ".svg", "image/svg+xml" } };
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (strstr(asset->name, types[i][0]))
            return types[i][1];
    return "text/javascript; charset=utf-8";
}

/* The server and its routes. */

enum { HEADERS_MAX_BYTES = 32768, IDLE_SECONDS = 30, PAUSE_US = 100000 };

struct site {
    const struct guard *guard;
    struct source *source;
};

static const char *header(struct evhttp_request *request, const char *name)
{
    return evhttp_find_header(evhttp_request_get_input_headers(request), name);
}

static bool has_token(const struct site *site, struct evhttp_request *request,
                      const struct evkeyvalq *query)
{
    static const char scheme[] = "Bearer ";
    const char *credentials = header(request, "Authorization") ?: "";
    return guard_takes_token(site->guard, evhttp_find_header(query, "token")) ||
           (strncasecmp(credentials, scheme, strlen(scheme)) == 0 &&
            guard_takes_token(site->guard, credentials + strlen(scheme)));
}

static void on_request(struct evhttp_request *request, void *argument)
{
    const struct site *site = argument;
    const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(request);
    const char *path = evhttp_uri_get_path(uri) ?: "";
    const struct asset *asset = asset_find(path[0] && path[1] ? path + 1 : "index.html");
    struct evkeyvalq query;
    bool parsed = evhttp_parse_query_str(evhttp_uri_get_query(uri) ?: "", &query) == 0;
    if (!guard_knows_host(site->guard, header(request, "Host")))
        reply_text(request, HTTP_FORBIDDEN,
                   "the dashboard does not go by this host name; add it to web.hosts");
    else if (!(evhttp_request_get_command(request) & (EVHTTP_REQ_GET | EVHTTP_REQ_HEAD)))
        reply_text(request, HTTP_BADMETHOD, "the dashboard is read-only");
    else if (asset)
        reply(request, HTTP_OK, asset_type(asset), asset->start,
              (size_t)(asset->end - asset->start));
    else if (!parsed)
        reply_text(request, HTTP_BADREQUEST, "each part of the query must be NAME=VALUE");
    else if (!has_token(site, request, &query))
        reply_text(request, HTTP_UNAUTHORIZED,
                   "this needs the token in the address that `tessel web` or `tessel daemon "
                   "status` prints");
    else
        source_answer(site->source, request, path, evhttp_find_header(&query, "period"));
    evhttp_clear_headers(&query);
}

static void on_pause_over(evutil_socket_t unused, short what, void *listener)
{
    (void)unused, (void)what;
    evconnlistener_enable(listener);
}

/* Out of descriptors: asking again at once would only spin. */
static void on_cannot_accept(struct evconnlistener *listener, void *unused)
{
    (void)unused;
    evconnlistener_disable(listener);
    event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, on_pause_over, listener,
                    &(struct timeval){ .tv_usec = PAUSE_US });
}

/* There is nothing to save, and the loop may be waiting for a daemon that hangs. */
static void exit_at_once(int number)
{
    (void)number;
    _exit(EXIT_SUCCESS);
}

int site_serve(int listener, const struct guard *guard, struct client *client, bool only,
               struct error *err)
{
    struct event_base *loop = event_base_new();
    struct evhttp *http = evhttp_new(loop);
    struct site site = { guard, source_new(loop, client, only) };
    evhttp_set_max_headers_size(http, HEADERS_MAX_BYTES);
    evhttp_set_max_body_size(http, HEADERS_MAX_BYTES);
    evhttp_set_timeout(http, IDLE_SECONDS);
    evhttp_set_gencb(http, on_request, &site);
    struct evhttp_bound_socket *bound = evhttp_accept_socket_with_handle(http, listener);
    int result = bound ? 0 : error_set(err, EIO, "cannot accept connections: %m");
    if (bound) {
        evconnlistener_set_error_cb(evhttp_bound_socket_get_listener(bound), on_cannot_accept);
        signal(SIGPIPE, SIG_IGN);
        signal(SIGINT, exit_at_once);
        signal(SIGTERM, exit_at_once);
        event_base_dispatch(loop);
    }
    source_free(site.source);
    evhttp_free(http);
    event_base_free(loop);
    return result;
}
