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

/* The server, and who may ask it what. */

enum { HEADERS_MAX_BYTES = 32768, IDLE_SECONDS = 30, PAUSE_US = 100000 };

struct site {
    const struct guard *guard;
    struct source *source;
    bool shared;
};

static const char *header(struct evhttp_request *request, const char *name)
{
    return evhttp_find_header(evhttp_request_get_input_headers(request), name);
}

static bool has_token_in_header(const struct site *site, struct evhttp_request *request)
{
    static const char scheme[] = "Bearer ";
    const char *credentials = header(request, "Authorization") ?: "";
    return strncasecmp(credentials, scheme, strlen(scheme)) == 0 &&
           guard_takes_token(site->guard, credentials + strlen(scheme));
}

/* Another site's page can send a form here, even to an address that it has learned. It cannot add
 * a header, and the browser says where it came from. */
static bool may_act(const struct site *site, struct evhttp_request *request)
{
    return has_token_in_header(site, request) &&
           strcmp(header(request, "Sec-Fetch-Site") ?: "same-origin", "same-origin") == 0;
}

static void on_request(struct evhttp_request *request, void *argument)
{
    const struct site *site = argument;
    const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(request);
    const char *path = evhttp_uri_get_path(uri) ?: "";
    const struct asset *asset = asset_find(path[0] && path[1] ? path + 1 : "index.html");
    bool looks = evhttp_request_get_command(request) & (EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    bool own = strncmp(path, OWN_ROUTE, strlen(OWN_ROUTE)) == 0;
    struct evkeyvalq query;
    bool parsed = evhttp_parse_query_str(evhttp_uri_get_query(uri) ?: "", &query) == 0;
    if (!guard_knows_host(site->guard, header(request, "Host")))
        reply_text(request, HTTP_FORBIDDEN,
                   "the dashboard does not go by this host name; add it to web.hosts");
    else if (!looks &&
             (site->shared || !own || evhttp_request_get_command(request) != EVHTTP_REQ_POST))
        reply_text(request, HTTP_BADMETHOD, "this is read-only");
    else if (!looks && !may_act(site, request))
        reply_text(
            request, HTTP_FORBIDDEN,
            "only the dashboard's own page may act, with the token in its Authorization header");
    else if (asset)
        reply(request, HTTP_OK, asset_type(asset), asset->start,
              (size_t)(asset->end - asset->start));
    else if (!parsed)
        reply_text(request, HTTP_BADREQUEST, "each part of the query must be NAME=VALUE");
    else if (!guard_takes_token(site->guard, evhttp_find_header(&query, "token")) &&
             !has_token_in_header(site, request))
        reply_text(request, HTTP_UNAUTHORIZED,
                   "this needs the token in the address that `tessel web` or `tessel daemon "
                   "status` prints");
    else if (own && !site->shared)
        own_answer(site->source, request, path + strlen(OWN_ROUTE), &query);
    else if (strcmp(path, OWN_ROUTE) == 0)
        reply_json(request, json_null());
    else
        routes_answer(site->source, request, path, &query);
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

int site_serve(int listener, const struct guard *guard, struct client *client, bool shared,
               struct error *err)
{
    struct event_base *loop = event_base_new();
    struct evhttp *http = evhttp_new(loop);
    struct site site = { guard, source_new(loop, client, shared), shared };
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
