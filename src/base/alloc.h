/* alloc.h - allocation that cannot fail, and cleanup at the end of a scope.
 *
 * Running out of memory aborts: every input is bounded, and a restart loses nothing. */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/param.h>

/* The system's evaluate an argument twice, which may read a clock or a file twice. */
#undef MIN
#undef MAX
#define MIN(a, b) WINNER(a, <, b, __COUNTER__)
#define MAX(a, b) WINNER(a, >, b, __COUNTER__)
#define WINNER(a, op, b, number) WINNER_AS(a, op, b, number)
#define WINNER_AS(a, op, b, n)                                                                     \
    __extension__({                                                                                \
        __typeof__((a) + 0 * (b)) left_##n = (a), right_##n = (b);                                 \
        left_##n op right_##n ? left_##n : right_##n;                                              \
    })

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(fmt, first) __attribute__((format(printf, fmt, first)))
#define NEVER_NULL __attribute__((returns_nonnull))

#define AUTO(fn) __attribute__((cleanup(fn)))
#define AUTO_FREE AUTO(drop_pointer)
#define AUTO_CLOSE AUTO(drop_fd)

/* Move a value out of an AUTO variable, which is then not released. */
#define TAKE(pointer)                                                                              \
    __extension__({                                                                                \
        __typeof__(pointer) taken_ = (pointer);                                                    \
        (pointer) = NULL;                                                                          \
        taken_;                                                                                    \
    })

static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

static inline void drop_pointer(void *pointer)
{
    free(*(void **)pointer);
}

/* Closes *fd unless it is negative, and sets it to -1. Keeps errno. */
void drop_fd(int *fd);

NEVER_NULL void *xmalloc(size_t size);
NEVER_NULL void *xcalloc(size_t count, size_t size);
NEVER_NULL void *xreallocarray(void *old, size_t count, size_t size);
NEVER_NULL void *xmemdup(const void *data, size_t size);
NEVER_NULL char *xstrndup(const char *text, size_t length);
NEVER_NULL PRINTF_LIKE(1, 2) char *xasprintf(const char *fmt, ...);
NEVER_NULL PRINTF_LIKE(1, 0) char *xvasprintf(const char *fmt, va_list args);

/* NULL gives NULL, so optional text copies like any other. */
char *xstrdup(const char *text);

/* Returns `items`, moved if need be, with room for item number `count`. For arrays that only
 * ever grow through this call: their capacity follows from their count. */
NEVER_NULL void *grow_array(void *items, size_t count, size_t size);

/* APPEND(list->items, list->count) = item; */
#define APPEND(items, count)                                                                       \
    (*((items) = grow_array((items), (count), sizeof *(items)), &(items)[(count)++]))

/* For a program that makes and frees thousands of small things for each job, which glibc's "fast"
 * bins only slow down. */
void alloc_tune(void);
