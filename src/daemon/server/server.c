#include "daemon/server/server.h"

#include <event2/event.h>
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utlist.h>

#include "api/wire.h"
#include "base/lines.h"
#include "base/map.h"

/* However many connections another user has, they can make the daemon hold only this much. */
#define USER_BUFFERS_MAX_BYTES (2 * (WIRE_REQUEST_MAX_BYTES + WIRE_BACKLOG_MAX_BYTES))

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
    bool paused;
    struct event *readable, *writable;
    struct lines input;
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

static struct peer *join_peer(struct server *server, uid_t uid)
{
    struct peer *peer = map_find_id(&server->peers, uid);
    if (!peer) {
        peer = xcalloc(1, sizeof *peer);
        peer->uid = uid;
        map_add(&server->peers, peer, &peer->uid, sizeof peer->uid);
    }
    peer->connections++;
    return peer;
}

static void leave_peer(const struct connection *connection)
{
    connection->peer->buffered -= connection->buffered;
    if (--connection->peer->connections)
        return;
    map_remove(&connection->server->peers, connection->peer);
    free(connection->peer);
}

/* Returns whether this connection is a large part of too much. */
static bool recount_buffers(struct connection *connection)
{
    struct peer *peer = connection->peer;
    peer->buffered -= connection->buffered;
    connection->buffered = connection->input.buffer.capacity / 2 + connection->output.length;
    peer->buffered += connection->buffered;
    return peer->uid != geteuid() && peer->buffered > USER_BUFFERS_MAX_BYTES &&
           connection->buffered > USER_BUFFERS_MAX_BYTES / peer->connections;
}

static void free_connection(struct connection *connection)
{
    DL_DELETE(connection->server->connections, connection);
    leave_peer(connection);
    identity_free(&connection->identity);
    event_free(connection->readable);
    event_free(connection->writable);
    drop_fd(&connection->socket);
    lines_free(&connection->input);
    strbuf_free(&connection->output);
    json_decref(connection->uncommitted);
    free(connection->role);
    free(connection);
}

static void close_connection(struct connection *connection)
{
    const struct server_handlers *handlers = &connection->server->handlers;
    handlers->closed(handlers->context, connection);
    free_connection(connection);
}

static bool has_room(struct connection *connection)
{
    connection->overflowed |=
        connection->output.length - connection->sent > WIRE_BACKLOG_MAX_BYTES ||
        recount_buffers(connection);
    return !connection->overflowed;
}

void connection_send(struct connection *connection, json_t *event)
{
    if (has_room(connection))
        lines_encode(&connection->output, event);
    json_decref(event);
}

void connection_send_line(struct connection *connection, const struct strbuf *line)
{
    if (has_room(connection))
        strbuf_add(&connection->output, strbuf_text(line), line->length);
}

static void send_error(struct connection *connection, json_t *id, const struct error *err)
{
    connection_send(connection, json_pack("{sO? so}", "id", id, "error", wire_error_to_json(err)));
}

static int check_request(const struct connection *connection, const json_t *request,
                         struct error *err)
{
    const json_t *params = json_object_get(request, "params");
    if (connection->identity.uid != geteuid() && geteuid() != 0)
        return error_set(err, EPERM, "this daemon serves only user %u", geteuid());
    if (json_is_integer(json_object_get(request, "v")) &&
        json_get_int(request, "v") != WIRE_VERSION)
        return error_set(err, EPROTO,
                         "the client speaks protocol %lld, but the daemon (tessel " TESSEL_VERSION
                         ", pid %d) speaks %d; stop it with `kill %d`, which leaves jobs running, "
                         "and the next command starts the right one",
                         (long long)json_get_int(request, "v"), getpid(), WIRE_VERSION, getpid());
    if (!json_get_int(request, "v") || !json_get_string(request, "op") ||
        (params && !json_is_object(params)))
        return error_set(err, EINVAL,
                         "a request is one line of JSON, like "
                         "{\"v\": 1, \"id\": 1, \"op\": \"ping\", \"params\": {}}");
    return 0;
}

static void answer(struct connection *connection, const json_t *request)
{
    const struct server_handlers *handlers = &connection->server->handlers;
    json_t *id = json_object_get(request, "id") ?: json_null(), *result = NULL;
    struct error err;
    if (check_request(connection, request, &err) < 0 ||
        handlers->request(handlers->context, connection, json_get_string(request, "op"),
                          json_object_get(request, "params"), &result, &err) < 0)
        send_error(connection, id, &err);
    else
        connection_send(connection, json_pack("{sO so}", "id", id, "result", result));
    json_array_append(connection->uncommitted, id);
}

static void hang_up(struct connection *connection)
{
    connection->hanging_up = true;
    event_del(connection->readable);
}

static void on_readable(evutil_socket_t socket, short what, void *argument)
{
    (void)what;
    struct connection *connection = argument;
    int result = lines_fill(&connection->input, socket, WIRE_REQUEST_MAX_BYTES);
    if (result == -EMSGSIZE) {
        struct error err;
        error_format(&err, EINVAL,
                     "the request is over %s; make the command or environment smaller",
                     format_size((int64_t)WIRE_REQUEST_MAX_BYTES).text);
        send_error(connection, NULL, &err);
        hang_up(connection);
    } else if (result < 0 && connection->output.length && !connection->attachment) {
        hang_up(connection); /* it may have closed only its sending side */
    } else if (result < 0 || (result == 0 && recount_buffers(connection))) {
        close_connection(connection);
    } else {
        for (json_t *request; !connection->overflowed && lines_next(&connection->input, &request);
             json_decref(request))
            answer(connection, request);
    }
}

/* False if the connection is finished with. */
static bool write_cleared(struct connection *connection)
{
    while (connection->sent < connection->cleared) {
        ssize_t sent = send(connection->socket, connection->output.data + connection->sent,
                            connection->cleared - connection->sent, MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            return false;
        if (sent < 0) {
            event_add(connection->writable, NULL);
            break;
        }
        connection->sent += (size_t)sent;
    }
    if (2 * connection->sent >= connection->output.length) {
        strbuf_consume(&connection->output, connection->sent);
        connection->cleared -= connection->sent;
        connection->sent = 0;
    }
    if (!connection->output.length)
        strbuf_free(&connection->output);
    recount_buffers(connection);
    return !connection->overflowed && (connection->output.length || !connection->hanging_up);
}

static void on_writable(evutil_socket_t socket, short what, void *connection)
{
    (void)socket, (void)what;
    if (!write_cleared(connection))
        close_connection(connection);
}

bool server_has_news(const struct server *server)
{
    const struct connection *connection;
    DL_FOREACH(server->connections, connection)
        if (connection->cleared != connection->output.length || connection->overflowed)
            return true;
    return false;
}

void server_flush(struct server *server)
{
    struct connection *connection, *next;
    DL_FOREACH_SAFE(server->connections, connection, next) {
        if (connection->cleared == connection->output.length && !connection->overflowed)
            continue;
        connection->cleared = connection->output.length;
        json_array_clear(connection->uncommitted);
        if (!write_cleared(connection))
            close_connection(connection);
    }
}

void server_retract(struct server *server, const struct error *err)
{
    struct connection *connection;
    DL_FOREACH(server->connections, connection) {
        connection->output.length = connection->cleared;
        for (size_t i = 0; i < json_array_size(connection->uncommitted); i++)
            send_error(connection, json_array_get(connection->uncommitted, i), err);
        connection->cleared = connection->output.length;
        write_cleared(connection);
    }
}

/* Clients must not take the descriptors that starting a job needs. */
static bool descriptors_to_spare(int any)
{
    enum { KEPT = 16 };
    struct rlimit limit;
    AUTO_CLOSE int lowest_free = fcntl(any, F_DUPFD_CLOEXEC, 0);
    return lowest_free >= 0 && getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
           (rlim_t)lowest_free + KEPT < limit.rlim_cur;
}

static struct connection *open_connection(struct server *server, int socket, bool by_side_door)
{
    struct ucred peer;
    struct identity identity;
    if (wire_peer(socket, &peer) < 0 || identity_of_peer(socket, &identity) < 0) {
        close(socket);
        return NULL;
    }
    struct connection *connection = xmalloc(sizeof *connection);
    *connection = (struct connection){ server,
                                       socket,
                                       peer.pid,
                                       identity,
                                       join_peer(server, peer.uid),
                                       .uncommitted = json_array(),
                                       .by_side_door = by_side_door };
    connection->readable =
        event_new(server->loop, socket, EV_READ | EV_PERSIST, on_readable, connection);
    connection->writable = event_new(server->loop, socket, EV_WRITE, on_writable, connection);
    DL_APPEND(server->connections, connection);
    struct error err;
    if (server->handlers.opened(server->handlers.context, connection, &err) < 0) {
        send_error(connection, NULL, &err);
        hang_up(connection);
    } else if (!connection->paused && event_add(connection->readable, NULL) < 0) {
        free_connection(connection);
        return NULL;
    }
    return connection;
}

struct connection *server_adopt(struct server *server, int socket)
{
    return open_connection(server, socket, false);
}

static void on_acceptable(evutil_socket_t listener, short what, void *argument)
{
    (void)what;
    struct server *server = argument;
    bool room = descriptors_to_spare(listener);
    int socket = room ? accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC) : -1;
    if (!room || (socket < 0 && errno == ENFILE)) {
        /* The client waits in the backlog; asking again at once would only spin. */
        event_del(server->acceptable);
        if (server->side_door)
            event_del(server->side_door);
        event_add(server->pause_over, &(struct timeval){ .tv_usec = 100000 });
    }
    if (socket >= 0)
        open_connection(server, socket, listener != server->listener);
}

static void on_pause_over(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    struct server *server = argument;
    event_add(server->acceptable, NULL);
    if (server->side_door)
        event_add(server->side_door, NULL);
}

int server_new(struct event_base *loop, int folder, struct server_handlers handlers,
               struct server **ret, struct error *err)
{
    int listener = wire_listen(folder);
    if (listener < 0)
        return error_set(err, EIO,
                         "cannot make a socket in the state folder: %s; "
                         "set TESSEL_HOME to a folder on a local disk",
                         strerror(-listener));
    struct server *server = xmalloc(sizeof *server);
    *server = (struct server){ loop, handlers, folder, .listener = listener };
    server->acceptable = event_new(loop, listener, EV_READ | EV_PERSIST, on_acceptable, server);
    server->pause_over = evtimer_new(loop, on_pause_over, server);
    event_add(server->acceptable, NULL);
    *ret = server;
    return 0;
}

int server_open_side_door(struct server *server, int folder)
{
    if (server->side_door)
        return 0;
    int listener = wire_listen(folder);
    if (listener < 0)
        return listener;
    server->side_door =
        event_new(server->loop, listener, EV_READ | EV_PERSIST, on_acceptable, server);
    return fchmodat(folder, SOCKET_FILE, 0666, 0) < 0 || event_add(server->side_door, NULL) < 0
               ? -EIO
               : 0;
}

bool connection_is_by_side_door(const struct connection *connection)
{
    return connection->by_side_door;
}

void connection_assume(struct connection *connection, const char *role,
                       const struct identity *identity)
{
    free(connection->role);
    connection->role = xstrdup(role);
    identity_free(&connection->identity);
    connection->identity = *identity;
    connection->identity.groups = xmemdup(identity->groups, identity->n_groups * sizeof(gid_t));
}

const char *connection_role(const struct connection *connection)
{
    return connection->role;
}

void server_take_leave(struct server *server)
{
    unlinkat(server->folder, SOCKET_FILE, 0);
    server_announce(server, 0, json_pack("{ss}", "event", "stopping"));
    server_flush(server);
}

void server_reset(struct server *server)
{
    if (server->side_door) {
        int listener = event_get_fd(server->side_door);
        event_free(TAKE(server->side_door));
        close(listener);
    }
    struct connection *connection, *next;
    DL_FOREACH_SAFE(server->connections, connection, next)
        free_connection(connection);
}

void server_set_handlers(struct server *server, struct server_handlers handlers)
{
    server->handlers = handlers;
}

void server_free(struct server *server)
{
    if (!server)
        return;
    event_free(server->acceptable);
    event_free(server->pause_over);
    drop_fd(&server->listener);
    server_reset(server);
    free(server);
}

static bool subscribes(const struct connection *connection, int64_t job)
{
    return job == 0 || (job >= connection->first && job <= connection->last);
}

bool server_is_watched(const struct server *server, int64_t job)
{
    const struct connection *connection;
    DL_FOREACH(server->connections, connection)
        if (subscribes(connection, job))
            return true;
    return false;
}

void server_announce_each(struct server *server, int64_t job, event_choice_fn *choose,
                          void *context)
{
    struct connection *connection;
    DL_FOREACH(server->connections, connection)
        if (subscribes(connection, job))
            connection_send(connection, json_incref(choose(context, connection)));
}

static json_t *same_for_all(void *event, const struct connection *connection)
{
    (void)connection;
    return event;
}

void server_announce(struct server *server, int64_t job, json_t *event)
{
    server_announce_each(server, job, same_for_all, event);
    json_decref(event);
}

void server_resume(struct server *server, uid_t uid)
{
    struct connection *connection;
    DL_FOREACH(server->connections, connection) {
        if (connection->paused && connection->identity.uid == uid) {
            connection->paused = false;
            event_add(connection->readable, NULL);
        }
    }
}

const struct identity *connection_identity(const struct connection *connection)
{
    return &connection->identity;
}

pid_t connection_pid(const struct connection *connection)
{
    return connection->pid;
}

size_t connection_count(const struct connection *connection)
{
    return connection->peer->connections;
}

void connection_pause(struct connection *connection)
{
    connection->paused = true;
}

void connection_subscribe(struct connection *connection, int64_t first, int64_t last)
{
    connection->first = first;
    connection->last = last;
}

void *connection_attachment(const struct connection *connection)
{
    return connection->attachment;
}

void connection_attach(struct connection *connection, void *attachment)
{
    connection->attachment = attachment;
}

int connection_hand_over(struct connection *connection)
{
    int socket = connection->output.length ? -1 : take_fd(&connection->socket);
    free_connection(connection);
    return socket;
}
