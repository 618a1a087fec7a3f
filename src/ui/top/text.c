#include "ui/top/text.h"

#include <limits.h>
#include <string.h>
#include <wchar.h>

#include "base/text/escape.h"
#include "base/text/utf8.h"
#include "ui/term/term.h"

/* Returns its length in bytes. A width is negative if the character cannot be shown. */
static size_t next_character(const char *text, int *ret_width)
{
    uint32_t code = 0;
    size_t length = utf8_decode(text, strnlen(text, 4), &code);
    *ret_width = length == 1 ? 1 : length && term_has_unicode() ? wcwidth((wchar_t)code) : -1;
    return length ?: 1;
}

char *text_printable(const char *text)
{
    AUTO_FREE char *escaped = escape_text(text);
    struct strbuf out = { 0 };
    for (const char *at = escaped; *at;) {
        int width;
        size_t length = next_character(at, &width);
        strbuf_add(&out, width < 0 ? "?" : at, width < 0 ? 1 : length);
        at += length;
    }
    return strbuf_take(&out);
}

static size_t measure(const char *text, int limit, int *ret_width)
{
    size_t size = 0;
    for (*ret_width = 0; text[size];) {
        int width;
        size_t length = next_character(text + size, &width);
        if (*ret_width + width > limit)
            break;
        *ret_width += width;
        size += length;
    }
    return size;
}

int text_width(const char *text)
{
    int width;
    measure(text, INT_MAX, &width);
    return width;
}

size_t text_fitting(const char *text, int width)
{
    int taken;
    return measure(text, width, &taken);
}

void text_wrap(const char *text, int width, struct strv *out)
{
    enum { WIDEST_CHARACTER = 2 };
    do {
        size_t size = text_fitting(text, MAX(width, WIDEST_CHARACTER));
        const char *space = text[size] ? memrchr(text + 1, ' ', size) : NULL;
        size = space ? (size_t)(space - text) : size;
        strv_add_owned(out, xstrndup(text, size));
        text += size + (space != NULL);
    } while (*text);
}

const char *text_glyph(const char *unicode, const char *ascii)
{
    return term_has_unicode() ? unicode : ascii;
}
