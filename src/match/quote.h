/* quote.h - parts of an expression in messages, which stay short and on one line. */
#pragma once

#include "base/error.h"
#include "match/value.h"

/* Returned by value, so that excerpt(part).text can be an argument of printf. */
struct excerpt {
    char text[64];
};

/* Ends in "..." where it is cut. Control characters become spaces, and stray bytes '?'. */
struct excerpt excerpt(struct slice part);

/* Fills `err` with EINVAL and a message that says where in `source` the pointer `at` lies. */
PRINTF_LIKE(4, 5)
void syntax_error(struct error *err, const char *source, const char *at, const char *fmt, ...);
