#include "match/quote.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text/utf8.h"

enum { EXCERPT_BYTES = 48 };

struct excerpt excerpt(struct slice part)
{
    struct excerpt out = { { 0 } };
    size_t at = 0;
    while (at < MIN(part.length, EXCERPT_BYTES)) {
        uint32_t code;
        size_t length = utf8_decode(part.data + at, part.length - at, &code);
        if (length == 0)
            out.text[at] = '?';
        else if (code < ' ' || code == 0x7F)
            out.text[at] = ' ';
        else
            memcpy(out.text + at, part.data + at, length);
        at += MAX(length, 1);
    }
    if (at < part.length)
        memcpy(out.text + at, "...", sizeof "...");
    return out;
}

static size_t count_characters(const char *from, const char *to)
{
    size_t count = 0;
    for (uint32_t code; from < to; count++) {
        size_t length = utf8_decode(from, (size_t)(to - from), &code);
        from += MAX(length, 1);
    }
    return count;
}

void syntax_error(struct error *err, const char *source, const char *at, const char *fmt, ...)
{
    char cause[sizeof err->text / 2];
    va_list args;
    va_start(args, fmt);
    vsnprintf(cause, sizeof cause, fmt, args);
    va_end(args);

    struct excerpt whole = excerpt(slice_of(source));
    if (*at)
        error_format(err, EINVAL, "GPU expression '%s', at character %zu: %s", whole.text,
                     count_characters(source, at) + 1, cause);
    else
        error_format(err, EINVAL, "GPU expression '%s', at its end: %s", whole.text, cause);
}
