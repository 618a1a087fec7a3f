#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text/utf8.h"

void error_format(struct error *err, int code, const char *fmt, ...)
{
    char text[sizeof err->text];
    va_list args;
    va_start(args, fmt);
    int length = vsnprintf(text, sizeof text, fmt, args);
    va_end(args);
    if (length >= (int)sizeof text)
        memcpy(text + utf8_cut(text, sizeof text - sizeof "..."), "...", sizeof "...");
    memcpy(err->text, text, strlen(text) + 1);
    err->code = code;
}
