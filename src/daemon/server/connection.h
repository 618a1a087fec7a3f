/* connection.h - what the server and its connections know of each other. */
#pragma once

#include "base/map.h"
#include "base/os/lines.h"
#include "daemon/server/server.h"

/* long_line.c: parses one long request in a thread, since megabytes of JSON would hold up the
 * loop. */

struct long_line;

/* Called in the loop. Takes `value`, which is as lines_next() gave it. */
typedef void long_line_fn(void *context, json_t *value);

/* Returns NULL unless the next line is long and whole, and a thread has taken it. Then nobody may
 * touch `lines` until `done` is called or the result is freed. */
struct long_line *long_line_parse(struct event_base *loop, struct lines *lines, long_line_fn *done,
                                  void *context);
/* Waits for the thread, if need be. Takes NULL. */
void long_line_free(struct long_line *line);

/* The server and its connections. */

struct peer {
    struct map_entry entry;
    int64_t uid;
    size_t connections, buffered;
};

struct connection {
    struct server *server;
    int socket;
    pid_t pid;
    struct identity identity;
    struct peer *peer;
    size_t buffered; /* its part of the peer's */
    bool paused, onlooker;
    json_t *asked; /* the id of the request that is yet to be answered; else NULL */
    bool deferred; /* to a later turn */
    struct strbuf
        held;        /* events meanwhile, which follow the answer so that it is never the older */
    int64_t read_at; /* when it last took some output, on the steady clock */
    struct event *readable, *writable;
    struct lines input;
    struct long_line *long_line; /* has `input` while it is not NULL, and counts as deferred */
    struct strbuf output;
    size_t sent, cleared; /* of `output`: written so far, and allowed to be */
    json_t *uncommitted;  /* the ids of the requests answered in the rest of it */
    int64_t first, last;  /* the jobs that it subscribes to */
    bool hanging_up;      /* once its output is sent */
    bool overflowed;
    bool by_side_door;
    char *role;
    void *attachment;
    struct connection *prev, *next;
};

struct server {
    struct event_base *loop;
    struct server_handlers handlers;
    int folder, listener;
    struct event *acceptable, *pause_over;
    struct event *side_door;
    struct connection *connections;
    struct map peers;
};

/* Takes the socket. NULL if that fails. */
struct connection *connection_open(struct server *server, int socket, bool by_side_door);
/* Tells no handler. */
void connection_free(struct connection *connection);

void connection_send_error(struct connection *connection, json_t *id, const struct error *err);
/* False if the connection is finished with. */
bool connection_write_cleared(struct connection *connection);
