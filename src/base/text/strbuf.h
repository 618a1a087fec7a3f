/* strbuf.h - a growing string of bytes, always NUL-terminated. Starts as { 0 }. */
#pragma once

#include "base/alloc.h"

struct strbuf {
    char *data; /* NULL until something is added; strbuf_text() never is */
    size_t length, capacity;
};

#define AUTO_STRBUF AUTO(strbuf_free)

void strbuf_add(struct strbuf *buf, const void *data, size_t size);
void strbuf_puts(struct strbuf *buf, const char *text);
void strbuf_put(struct strbuf *buf, char byte);
PRINTF_LIKE(2, 3) void strbuf_printf(struct strbuf *buf, const char *fmt, ...);

/* Adds `separator` unless the buffer is empty. */
void strbuf_separate(struct strbuf *buf, const char *separator);

/* Removes the first `size` bytes. */
void strbuf_consume(struct strbuf *buf, size_t size);

NEVER_NULL const char *strbuf_text(const struct strbuf *buf);

/* The caller owns the result; the buffer is empty again. */
NEVER_NULL char *strbuf_take(struct strbuf *buf);
void strbuf_free(struct strbuf *buf);
