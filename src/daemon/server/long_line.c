#include "daemon/server/connection.h"

#include <event2/event.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { LONG_BYTES = 256 << 10 };

struct long_line {
    struct lines *lines;
    long_line_fn *done;
    void *context;
    int signal;
    struct event *signalled;
    pthread_t thread;
    bool is_running;
    json_t *value;
};

static void *parse(void *argument)
{
    struct long_line *line = argument;
    lines_next(line->lines, &line->value);
    eventfd_write(line->signal, 1);
    return NULL;
}

static void on_parsed(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    struct long_line *line = argument;
    pthread_join(line->thread, NULL);
    line->is_running = false;
    line->done(line->context, TAKE(line->value));
}

struct long_line *long_line_parse(struct event_base *loop, struct lines *lines, long_line_fn *done,
                                  void *context)
{
    if (lines->scanned - lines->start < LONG_BYTES ||
        !memchr(lines->buffer.data + lines->scanned, '\n', lines->buffer.length - lines->scanned))
        return NULL;
    struct long_line *line = xmalloc(sizeof *line);
    *line = (struct long_line){ lines, done, context, .signal = eventfd(0, EFD_CLOEXEC) };
    line->signalled = event_new(loop, line->signal, EV_READ, on_parsed, line);
    line->is_running = line->signal >= 0 && event_add(line->signalled, NULL) == 0 &&
                       pthread_create(&line->thread, NULL, parse, line) == 0;
    if (!line->is_running)
        long_line_free(TAKE(line));
    return line;
}

void long_line_free(struct long_line *line)
{
    if (!line)
        return;
    if (line->is_running)
        pthread_join(line->thread, NULL);
    event_free(line->signalled);
    close(line->signal);
    json_decref(line->value);
    free(line);
}
