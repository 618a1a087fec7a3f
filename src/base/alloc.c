#include "base/alloc.h"

#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void *checked(void *memory)
{
    if (!memory) {
        fputs("tessel: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void drop_fd(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(take_fd(fd));
    errno = saved;
}

void *xmalloc(size_t size)
{
    return checked(malloc(MAX(size, 1)));
}

void *xcalloc(size_t count, size_t size)
{
    return checked(calloc(MAX(count, 1), MAX(size, 1)));
}

void *xreallocarray(void *old, size_t count, size_t size)
{
    return checked(reallocarray(old, MAX(count, 1), MAX(size, 1)));
}

void *xmemdup(const void *data, size_t size)
{
    void *copy = xmalloc(size);
    return size ? memcpy(copy, data, size) : copy;
}

char *xstrndup(const char *text, size_t length)
{
    return checked(strndup(text, length));
}

char *xstrdup(const char *text)
{
    return text ? checked(strdup(text)) : NULL;
}

char *xvasprintf(const char *fmt, va_list args)
{
    char *text;
    return checked(vasprintf(&text, fmt, args) < 0 ? NULL : text);
}

char *xasprintf(const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    char *text = xvasprintf(fmt, args);
    va_end(args);
    return text;
}

void *grow_array(void *items, size_t count, size_t size)
{
    /* Doubles whenever the count reaches a power of two. */
    if (items && (count & (count - 1)) != 0)
        return items;
    return xreallocarray(items, 2 * count, size);
}

void alloc_tune(void)
{
#ifdef M_MXFAST
    mallopt(M_MXFAST, 0);
#endif
}
