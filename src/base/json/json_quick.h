/* json_quick.h - reading and writing JSON at a third of jansson's cost, since every job passes
 * through a dozen messages. Each gives exactly what jansson would, and leaves to it all that is
 * unusual. */
#pragma once

#include <jansson.h>

#include "base/text/strbuf.h"

/* Any JSON value; NULL if the text is not one. */
json_t *json_parse(const char *text, size_t size);

/* Strings must be UTF-8, as those of json_from_text() are. */
void json_write_compact(struct strbuf *out, const json_t *value);
/* With spaces, and in ASCII alone, so that no character in users' text can act on a terminal. */
void json_write_line(struct strbuf *out, const json_t *value);
