/* error.h - a failure, written for the user: the cause, then the fix. */
#pragma once

#include <errno.h>

#include "base/alloc.h"

struct error {
    int code; /* an errno value; EINVAL means that the user's input is at fault */
    char text[1024];
};

/* Fills `err`. The arguments may point into err->text, and %m works. */
PRINTF_LIKE(3, 4) void error_format(struct error *err, int code, const char *fmt, ...);

static inline int error_result(const struct error *err)
{
    int result = -err->code;
    return result < 0 ? result : -EIO;
}

/* Fills `err` and gives -code. A macro, so that compilers can see that it is negative. */
#define error_set(err, code, ...) (error_format((err), (code), __VA_ARGS__), error_result(err))

/* Puts "PREFIX: " before the text of an error already set, and gives -code. */
#define error_prefix(err, fmt, ...)                                                                \
    error_set((err), (err)->code, fmt ": %s", ##__VA_ARGS__, (err)->text)

/* A program's status when its arguments are wrong. */
enum { EXIT_USAGE = 2 };
