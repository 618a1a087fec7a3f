#include "base/os/lines.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/file.h"

enum { SEND_PATIENCE_MS = 5000, BYTES_PER_VALUE = 8, CONTAINER_VALUES = 4 };

/* Length alone does not bound memory: jansson makes over 200 bytes of each "{},". Returns the most
 * values that any line has reached in this chunk. */
static size_t count_values(struct lines *lines, const char *chunk, size_t size)
{
    size_t values = lines->values, most = 0;
    bool in_string = lines->in_string, escaped = lines->escaped;
    for (const char *at = chunk; at != chunk + size; at++) {
        if (*at == '\n') {
            most = MAX(most, values);
            values = 0;
            in_string = escaped = false;
        } else if (in_string) {
            in_string = escaped || *at != '"';
            escaped = !escaped && *at == '\\';
        } else {
            in_string = *at == '"';
            values += *at == '[' || *at == '{' ? CONTAINER_VALUES : *at == ',' || *at == ':';
        }
    }
    lines->values = values;
    lines->in_string = in_string;
    lines->escaped = escaped;
    return MAX(most, values);
}

int lines_fill(struct lines *lines, int fd, size_t limit)
{
    strbuf_consume(&lines->buffer, lines->start);
    lines->scanned -= lines->start;
    lines->start = 0;
    if (lines->scanned > limit)
        return -EMSGSIZE;

    char chunk[16384];
    ssize_t got = read(fd, chunk, sizeof chunk);
    if (got <= 0)
        return got < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : -ECONNRESET;
    if (count_values(lines, chunk, (size_t)got) > limit / BYTES_PER_VALUE)
        return -EMSGSIZE;
    strbuf_add(&lines->buffer, chunk, (size_t)got);
    return 0;
}

bool lines_next(struct lines *lines, json_t **ret)
{
    const char *text = strbuf_text(&lines->buffer);
    const char *end = memchr(text + lines->scanned, '\n', lines->buffer.length - lines->scanned);
    if (!end) {
        lines->scanned = lines->buffer.length;
        return false;
    }
    const char *line = text + lines->start;
    *ret = json_parse(line, (size_t)(end - line));
    if (!json_is_object(*ret) && !json_is_array(*ret))
        json_decref(TAKE(*ret));
    lines->start = lines->scanned = (size_t)(end - text) + 1;
    return true;
}

void lines_free(struct lines *lines)
{
    strbuf_free(&lines->buffer);
    *lines = (struct lines){ 0 };
}

void lines_encode(struct strbuf *out, const json_t *value)
{
    json_write_compact(out, value);
    strbuf_puts(out, "\n");
}

int lines_send_encoded(int socket, const struct strbuf *lines)
{
    int64_t deadline = clock_steady_ms() + SEND_PATIENCE_MS;
    for (size_t done = 0; done < lines->length;) {
        ssize_t sent = send(socket, lines->data + done, lines->length - done, MSG_NOSIGNAL);
        if (sent >= 0)
            done += (size_t)sent;
        else if (errno == EAGAIN && clock_steady_ms() < deadline)
            poll(&(struct pollfd){ .fd = socket, .events = POLLOUT }, 1,
                 clock_timeout_until(deadline));
        else if (errno != EINTR)
            return -errno;
    }
    return 0;
}

int lines_send(int socket, json_t *value)
{
    AUTO_STRBUF struct strbuf line = { 0 };
    lines_encode(&line, value);
    json_decref(value);
    return lines_send_encoded(socket, &line);
}

int lines_write(int fd, json_t *value)
{
    AUTO_STRBUF struct strbuf line = { 0 };
    lines_encode(&line, value);
    json_decref(value);
    return fd_write_all(fd, line.data, line.length);
}
