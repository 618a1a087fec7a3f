#include "ui/web/web.h"

#include <event2/buffer.h>
#include <string.h>

static const char *const headers[][2] = {
    { "Content-Security-Policy", ("default-src 'self'; base-uri 'none'; form-action 'none'; "
                                  "frame-ancestors 'none'") },
    { "X-Content-Type-Options", "nosniff" },
    { "Referrer-Policy", "no-referrer" },
    { "Cache-Control", "no-store" },
};

void reply(struct evhttp_request *request, int status, const char *type, const char *body,
           size_t size)
{
    struct evkeyvalq *out = evhttp_request_get_output_headers(request);
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        evhttp_add_header(out, headers[i][0], headers[i][1]);
    evhttp_add_header(out, "Content-Type", type);
    if (status == HTTP_UNAUTHORIZED)
        evhttp_add_header(out, "WWW-Authenticate", "Bearer");
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
        evbuffer_add(evhttp_request_get_output_buffer(request), body, size);
    evhttp_send_reply(request, status, NULL, NULL);
}

void reply_text(struct evhttp_request *request, int status, const char *text)
{
    AUTO_FREE char *line = xasprintf("%s\n", text);
    reply(request, status, "text/plain; charset=utf-8", line, strlen(line));
}

void reply_failure(struct evhttp_request *request, const struct error *err)
{
    reply_text(request,
               err->code == ENOENT                            ? HTTP_NOTFOUND
               : err->code == EINVAL                          ? HTTP_BADREQUEST
               : err->code == EPERM                           ? HTTP_FORBIDDEN
               : err->code == ERANGE || err->code == EALREADY ? HTTP_CONFLICT
                                                              : HTTP_SERVUNAVAIL,
               err->text);
}

void reply_json(struct evhttp_request *request, const json_t *body)
{
    AUTO_STRBUF struct strbuf text = { 0 };
    json_write_compact(&text, body);
    reply(request, HTTP_OK, JSON_TYPE, text.data, text.length);
}
