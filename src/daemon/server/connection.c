#include "daemon/server/connection.h"

#include <assert.h>
#include <event2/event.h>
#include <unistd.h>
#include <utlist.h>

#include "api/wire.h"
#include "base/clock.h"

/* However many connections another user has, they can make the daemon hold only this much. */
#define USER_BUFFERS_MAX_BYTES (2 * (WIRE_REQUEST_MAX_BYTES + WIRE_BACKLOG_MAX_BYTES))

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

void connection_free(struct connection *connection)
{
    DL_DELETE(connection->server->connections, connection);
    long_line_free(connection->long_line);
    leave_peer(connection);
    identity_free(&connection->identity);
    event_free(connection->readable);
    event_free(connection->writable);
    drop_fd(&connection->socket);
    lines_free(&connection->input);
    strbuf_free(&connection->output);
    json_decref(connection->uncommitted);
    json_decref(connection->asked);
    strbuf_free(&connection->held);
    free(connection->role);
    free(connection);
}

void connection_close(struct connection *connection)
{
    const struct server_handlers *handlers = &connection->server->handlers;
    if (connection->deferred) { /* the work goes on, and closes it by answering */
        connection->overflowed = true;
        connection->sent = connection->cleared = 0;
        strbuf_free(&connection->output);
        event_del(connection->writable);
        return;
    }
    handlers->closed(handlers->context, connection);
    connection_free(connection);
}

static bool has_room(struct connection *connection)
{
    connection->overflowed |=
        connection->output.length + connection->held.length - connection->sent >
            WIRE_BACKLOG_MAX_BYTES ||
        recount_buffers(connection);
    return !connection->overflowed;
}

void connection_send(struct connection *connection, json_t *event)
{
    if (has_room(connection))
        lines_encode(connection->deferred ? &connection->held : &connection->output, event);
    json_decref(event);
}

void connection_send_line(struct connection *connection, const struct strbuf *line)
{
    if (has_room(connection))
        strbuf_add(connection->deferred ? &connection->held : &connection->output,
                   strbuf_text(line), line->length);
}

void connection_send_error(struct connection *connection, json_t *id, const struct error *err)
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

static void defer(struct connection *connection)
{
    connection->deferred = true;
    event_del(connection->readable);
}

static void resume(struct connection *connection)
{
    connection->deferred = false;
    strbuf_add(&connection->output, strbuf_text(&connection->held), connection->held.length);
    strbuf_free(&connection->held);
    event_add(connection->readable, NULL);
}

static void answer(struct connection *connection, const json_t *request)
{
    const struct server_handlers *handlers = &connection->server->handlers;
    json_t *result = NULL;
    struct error err;
    connection->asked = json_incref(json_object_get(request, "id") ?: json_null());
    int status =
        check_request(connection, request, &err)
            ?: handlers->request(handlers->context, connection, json_get_string(request, "op"),
                                 json_object_get(request, "params"), &result, &err);
    if (status != ANSWER_DEFERRED)
        connection_answer(connection, status < 0 ? NULL : result, &err);
    if (connection->asked)
        defer(connection);
}

static long_line_fn on_long_request;

static void answer_buffered(struct connection *connection)
{
    /* One with an attached job may go to a shim in any turn. */
    if (!connection->attachment && !connection->deferred)
        connection->long_line = long_line_parse(connection->server->loop, &connection->input,
                                                on_long_request, connection);
    if (connection->long_line)
        defer(connection);
    for (json_t *request; !connection->overflowed && !connection->deferred &&
                          lines_next(&connection->input, &request);
         json_decref(request))
        answer(connection, request);
}

static void on_long_request(void *argument, json_t *request)
{
    struct connection *connection = argument;
    long_line_free(TAKE(connection->long_line));
    resume(connection);
    answer(connection, request);
    json_decref(request);
    answer_buffered(connection);
}

void connection_answer_text(struct connection *connection, const struct strbuf *result,
                            const struct error *err)
{
    AUTO_JSON json_t *id = TAKE(connection->asked);
    assert(id);
    bool was_deferred = connection->deferred;
    connection->deferred = false;
    if (!result) {
        connection_send_error(connection, id, err);
    } else if (has_room(connection)) {
        AUTO_FREE char *number = json_dumps(id, JSON_ENCODE_ANY | JSON_COMPACT | JSON_ENSURE_ASCII);
        strbuf_printf(&connection->output, "{\"id\":%s,\"result\":", number);
        strbuf_add(&connection->output, result->data, result->length);
        strbuf_puts(&connection->output, "}\n");
    }
    json_array_append(connection->uncommitted, id);
    if (!was_deferred)
        return;
    resume(connection);
    answer_buffered(connection);
}

void connection_answer(struct connection *connection, json_t *result, const struct error *err)
{
    AUTO_STRBUF struct strbuf text = { 0 };
    if (result)
        json_write_compact(&text, result);
    connection_answer_text(connection, result ? &text : NULL, err);
    json_decref(result);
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
                     "the request is over %s, or has too many values; make the command or "
                     "environment smaller",
                     format_size((int64_t)WIRE_REQUEST_MAX_BYTES).text);
        connection_send_error(connection, NULL, &err);
        hang_up(connection);
    } else if (result < 0 && connection->output.length && !connection->attachment) {
        hang_up(connection); /* it may have closed only its sending side */
    } else if (result < 0 || (result == 0 && recount_buffers(connection))) {
        connection_close(connection);
    } else {
        answer_buffered(connection);
    }
}

bool connection_write_cleared(struct connection *connection)
{
    while (connection->sent < connection->cleared) {
        ssize_t sent = send(connection->socket, connection->output.data + connection->sent,
                            connection->cleared - connection->sent, MSG_NOSIGNAL);
        /* The client has left, but what it asked before that is still to be read and done. */
        if (sent < 0 && errno == EPIPE && !connection->attachment)
            sent = (ssize_t)(connection->cleared - connection->sent);
        if (sent < 0 && errno != EAGAIN)
            return false;
        if (sent < 0) {
            event_add(connection->writable, NULL);
            break;
        }
        connection->sent += (size_t)sent;
        connection->read_at = clock_steady_ms();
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
    if (!connection_write_cleared(connection))
        connection_close(connection);
}

struct connection *connection_open(struct server *server, int socket, bool by_side_door)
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
        connection_send_error(connection, NULL, &err);
        hang_up(connection);
    } else if (!connection->paused && event_add(connection->readable, NULL) < 0) {
        connection_free(connection);
        return NULL;
    }
    return connection;
}

bool connection_is_onlooker(const struct connection *connection)
{
    return connection->onlooker;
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
    connection_free(connection);
    return socket;
}
