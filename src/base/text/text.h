/* text.h - the one reader of files that people type or save.
 *
 * Text is UTF-8. Byte order marks are dropped, every line end becomes \n, and the last is optional.
 * Nothing is converted: other bytes stay as they are, since arguments, paths and variables are
 * bytes. A format that needs characters also calls text_require_utf8().
 *
 * `name` is what messages call the file. A fault in its content is EINVAL, and any other keeps its
 * errno. */
#pragma once

#include "base/error.h"
#include "base/text/strbuf.h"

struct text_limit {
    size_t bytes;
    const char *fix; /* for a larger file, as in "shorten it" */
};

/* `out` starts empty. On success its `data` is not NULL, and holds no NUL and no \r. */
int text_read(const char *path, struct text_limit limit, struct strbuf *out, struct error *err);
int text_read_fd(int fd, const char *name, struct text_limit limit, struct strbuf *out,
                 struct error *err);
/* The same in place, for bytes that are already here. */
int text_decode(const char *name, struct strbuf *text, struct error *err);

/* `text` starts on line `line` of the file. */
int text_require_utf8(const char *name, size_t line, const char *text, struct error *err);

/* Starts as { text }, which it cuts up. */
struct text_lines {
    char *rest;
    size_t number; /* of the line that was given last */
};

/* The next line that is not blank, trimmed; NULL after the last. */
char *text_next_line(struct text_lines *lines);

/* Removes spaces and tabs from both ends, in place. */
char *text_trim(char *text);
