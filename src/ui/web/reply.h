/* reply.h - sends HTTP responses, with the security headers. Each ends its request. */
#pragma once

#include <event2/http.h>

#include "base/error.h"

enum { HTTP_UNAUTHORIZED = 401, HTTP_FORBIDDEN = 403 };

#define JSON_TYPE "application/json"

void reply(struct evhttp_request *request, int status, const char *type, const char *body,
           size_t size);
void reply_text(struct evhttp_request *request, int status, const char *text);
/* For what the daemon refused, or could not be asked. */
void reply_failure(struct evhttp_request *request, const struct error *err);
