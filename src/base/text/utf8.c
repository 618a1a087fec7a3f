#include "base/text/utf8.h"

static bool is_continuation(char byte)
{
    return ((unsigned char)byte & 0xC0) == 0x80;
}

size_t utf8_decode(const char *text, size_t size, uint32_t *ret_code)
{
    static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
    if (size == 0)
        return 0;
    uint32_t code = (unsigned char)text[0];
    size_t length = code < 0x80 ? 1 : code < 0xC0 ? 0 : code < 0xE0 ? 2 : code < 0xF0 ? 3 : 4;
    if (length == 0 || length > size || code >= 0xF8)
        return 0;
    if (length > 1)
        code &= 0xFFU >> (length + 1);
    for (size_t i = 1; i < length; i++) {
        if (!is_continuation(text[i]))
            return 0;
        code = code << 6 | ((unsigned char)text[i] & 0x3FU);
    }
    if (code < smallest[length] || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF))
        return 0;
    *ret_code = code;
    return length;
}

bool utf8_valid(const char *text, size_t size)
{
    uint32_t code;
    for (size_t at = 0, length; at < size; at += length) {
        length = (unsigned char)text[at] < 0x80 ? 1 : utf8_decode(text + at, size - at, &code);
        if (length == 0)
            return false;
    }
    return true;
}

size_t utf8_cut(const char *text, size_t limit)
{
    size_t cut = limit;
    while (cut > 0 && limit - cut < 3 && is_continuation(text[cut]))
        cut--;
    return cut;
}
