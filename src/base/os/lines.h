/* lines.h - a stream of JSON values, one to a line, over any descriptor. Starts as { 0 }. */
#pragma once

#include "base/json/json.h"

struct lines {
    struct strbuf buffer;
    size_t start;   /* of the first line not yet taken */
    size_t scanned; /* no newline lies between `start` and here */
    size_t values;  /* in the last line, so far */
    bool in_string, escaped;
};

/* One read(). Returns 0, also if there was nothing to read yet; -ECONNRESET at the end of the
 * stream or on any error; -EMSGSIZE once a line is longer than `limit`, or has more values than an
 * eighth of that. An array or an object counts as four, and a key as one. */
int lines_fill(struct lines *lines, int fd, size_t limit);

/* False if no whole line is buffered. A line that is not JSON gives NULL. */
bool lines_next(struct lines *lines, json_t **ret);

void lines_free(struct lines *lines);

void lines_encode(struct strbuf *out, const json_t *value);

/* Writes a line to a socket, waiting for room if need be; a few seconds at most, if it does not
 * block. Consumes `value`; never raises SIGPIPE. Returns 0 or -errno. */
int lines_send(int socket, json_t *value);
int lines_send_encoded(int socket, const struct strbuf *lines);

/* The same for a file or a pipe. */
int lines_write(int fd, json_t *value);
