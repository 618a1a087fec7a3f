/* base64.h - RFC 4648, with padding. Both append to `out`. */
#pragma once

#include <stdbool.h>

#include "base/text/strbuf.h"

void base64_encode(const char *data, size_t size, struct strbuf *out);
bool base64_decode(const char *text, struct strbuf *out);
