#include "ui/cli/remote/link.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { HEADER_BYTES = 1 + sizeof(uint32_t) };

struct link link_over(int in, int out)
{
    fcntl(in, F_SETFL, O_NONBLOCK);
    fcntl(out, F_SETFL, O_NONBLOCK);
    return (struct link){ .in = in, .out = out };
}

void link_free(struct link *link)
{
    drop_fd(&link->in);
    drop_fd(&link->out);
    strbuf_free(&link->received);
    strbuf_free(&link->unsent);
    link->taken = 0;
}

void link_send(struct link *link, enum frame_kind kind, const void *data, size_t size)
{
    strbuf_put(&link->unsent, (char)kind);
    strbuf_add(&link->unsent, &(uint32_t){ htonl((uint32_t)size) }, sizeof(uint32_t));
    strbuf_add(&link->unsent, data, size);
}

void link_send_json(struct link *link, enum frame_kind kind, json_t *value)
{
    AUTO_STRBUF struct strbuf text = { 0 };
    json_write_compact(&text, value);
    json_decref(value);
    link_send(link, kind, text.data, text.length);
}

void link_watch(const struct link *link, struct pollfd fds[2])
{
    fds[0] = (struct pollfd){ link->ended ? -1 : link->in, POLLIN, 0 };
    fds[1] = (struct pollfd){ link->unsent.length ? link->out : -1, POLLOUT, 0 };
}

void link_move(struct link *link, const struct pollfd fds[2])
{
    if (fds[1].revents) {
        ssize_t sent = write(link->out, link->unsent.data, link->unsent.length);
        /* If the other end is gone, reading tells of it, after its last words. */
        if (sent >= 0 || errno != EAGAIN)
            strbuf_consume(&link->unsent, sent < 0 ? link->unsent.length : (size_t)sent);
    }
    if (!fds[0].revents)
        return;
    if (link->taken)
        strbuf_consume(&link->received, link->taken);
    link->taken = 0;
    char chunk[LINK_CHUNK_BYTES];
    ssize_t got = read(link->in, chunk, sizeof chunk);
    if (got > 0)
        strbuf_add(&link->received, chunk, (size_t)got);
    link->ended =
        got == 0 || (got < 0 && errno != EAGAIN) || link->received.length > LINK_FRAME_MAX_BYTES;
}

bool link_next(struct link *link, struct frame *ret)
{
    size_t left = link->received.length - link->taken;
    if (left < HEADER_BYTES)
        return false;
    const char *start = link->received.data + link->taken;
    uint32_t size;
    memcpy(&size, start + 1, sizeof size);
    size = ntohl(size);
    if (left - HEADER_BYTES < size)
        return false;
    *ret = (struct frame){ (unsigned char)*start, start + HEADER_BYTES, size };
    link->taken += HEADER_BYTES + size;
    return true;
}
