/* mistake.h - errors that point at a line of the configuration file. */
#pragma once

#include <yaml.h>

#include "base/error.h"
#include "base/text/strbuf.h"

/* Turns an error already set into one line of the form "PATH:LINE: text", with code EINVAL. */
void mistake_locate(struct error *err, const char *path, int line);

/* Like error_set(). */
#define mistake_at(err, path, line, ...)                                                           \
    (error_format((err), EINVAL, __VA_ARGS__), mistake_locate((err), (path), (line)), -EINVAL)

/* Explains why `parser` failed on `source`, and gives -EINVAL. */
int mistake_in_syntax(const yaml_parser_t *parser, const struct strbuf *source, const char *path,
                      struct error *err);

static inline int line_of_mark(yaml_mark_t mark)
{
    return (int)mark.line + 1;
}
