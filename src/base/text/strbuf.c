#include "base/text/strbuf.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static char *reserve(struct strbuf *buf, size_t more)
{
    if (!buf->data || buf->length + more >= buf->capacity) {
        buf->capacity = MAX(2 * buf->capacity, buf->length + more + 64);
        buf->data = xreallocarray(buf->data, buf->capacity, 1);
    }
    return buf->data + buf->length;
}

void strbuf_add(struct strbuf *buf, const void *data, size_t size)
{
    char *end = reserve(buf, size);
    if (size)
        memcpy(end, data, size);
    end[size] = '\0';
    buf->length += size;
}

void strbuf_puts(struct strbuf *buf, const char *text)
{
    strbuf_add(buf, text, strlen(text));
}

void strbuf_put(struct strbuf *buf, char byte)
{
    strbuf_add(buf, &byte, 1);
}

void strbuf_printf(struct strbuf *buf, const char *fmt, ...)
{
    for (size_t wanted = 32;;) {
        char *end = reserve(buf, wanted);
        size_t room = buf->capacity - buf->length;
        va_list args;
        va_start(args, fmt);
        int length = vsnprintf(end, room, fmt, args);
        va_end(args);
        if (length < 0)
            abort();
        wanted = (size_t)length;
        if (wanted < room) {
            buf->length += wanted;
            return;
        }
    }
}

void strbuf_separate(struct strbuf *buf, const char *separator)
{
    if (buf->length)
        strbuf_puts(buf, separator);
}

void strbuf_consume(struct strbuf *buf, size_t size)
{
    assert(size <= buf->length);
    buf->length -= size;
    if (size)
        memmove(buf->data, buf->data + size, buf->length + 1);
}

const char *strbuf_text(const struct strbuf *buf)
{
    return buf->data ? buf->data : "";
}

char *strbuf_take(struct strbuf *buf)
{
    char *text = buf->data ? buf->data : xcalloc(1, 1);
    *buf = (struct strbuf){ 0 };
    return text;
}

void strbuf_free(struct strbuf *buf)
{
    free(buf->data);
    *buf = (struct strbuf){ 0 };
}
