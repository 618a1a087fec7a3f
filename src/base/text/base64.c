#include "base/text/base64.h"

#include <stdint.h>
#include <string.h>

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_encode(const char *data, size_t size, struct strbuf *out)
{
    for (size_t at = 0; at < size; at += 3) {
        size_t count = MIN(size - at, 3);
        uint32_t bits = 0;
        for (size_t i = 0; i < count; i++)
            bits |= (uint32_t)(unsigned char)data[at + i] << (16 - 8 * i);
        char quad[4] = { '=', '=', '=', '=' };
        for (size_t i = 0; i <= count; i++)
            quad[i] = alphabet[bits >> (18 - 6 * i) & 63];
        strbuf_add(out, quad, sizeof quad);
    }
}

bool base64_decode(const char *text, struct strbuf *out)
{
    uint32_t bits = 0;
    int held = 0;
    for (; *text && *text != '='; text++) {
        const char *digit = strchr(alphabet, *text);
        if (!digit)
            return false;
        bits = bits << 6 | (uint32_t)(digit - alphabet);
        held += 6;
        if (held >= 8) {
            held -= 8;
            unsigned char byte = (unsigned char)(bits >> held);
            strbuf_add(out, &byte, 1);
        }
    }
    return held < 6 && text[strspn(text, "=")] == '\0';
}
