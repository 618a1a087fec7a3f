#include "daemon/server/server.h"

#include <event2/event.h>
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utlist.h>

#include "api/wire.h"
#include "base/clock.h"
#include "daemon/server/connection.h"

bool server_has_news(const struct server *server)
{
    const struct connection *connection;
    DL_FOREACH(server->connections, connection)
        if (connection->cleared != connection->output.length ||
            (connection->overflowed && !connection->deferred))
            return true;
    return false;
}

void server_flush(struct server *server)
{
    struct connection *connection, *next;
    DL_FOREACH_SAFE(server->connections, connection, next) {
        if (connection->cleared == connection->output.length &&
            (!connection->overflowed || connection->deferred))
            continue;
        connection->cleared = connection->output.length;
        json_array_clear(connection->uncommitted);
        if (!connection_write_cleared(connection))
            connection_close(connection);
    }
}

void server_retract(struct server *server, const struct error *err)
{
    struct connection *connection;
    DL_FOREACH(server->connections, connection) {
        connection->output.length = connection->cleared;
        connection->deferred = false;
        for (size_t i = 0; i < json_array_size(connection->uncommitted); i++)
            connection_send_error(connection, json_array_get(connection->uncommitted, i), err);
        struct error cut_short;
        error_format(&cut_short, err->code,
                     "%s. If this was to change many jobs, it has changed some", err->text);
        if (connection->asked)
            connection_send_error(connection, connection->asked, &cut_short);
        connection->cleared = connection->output.length;
        connection_write_cleared(connection);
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

struct connection *server_adopt_onlooker(struct server *server, int socket)
{
    struct connection *connection = connection_open(server, socket, false);
    if (connection)
        connection->onlooker = true;
    return connection;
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
        connection_open(server, socket, listener != server->listener);
}

static void on_pause_over(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    struct server *server = argument;
    event_add(server->acceptable, NULL);
    if (server->side_door)
        event_add(server->side_door, NULL);
}

int server_new(struct event_base *loop, int folder, struct server **ret, struct error *err)
{
    int listener = wire_listen(folder);
    if (listener < 0)
        return error_set(err, EIO,
                         "cannot make a socket in the state folder: %s; "
                         "set TESSEL_HOME to a folder on a local disk",
                         strerror(-listener));
    struct server *server = xmalloc(sizeof *server);
    *server = (struct server){ loop, .folder = folder, .listener = listener };
    server->acceptable = event_new(loop, listener, EV_READ | EV_PERSIST, on_acceptable, server);
    server->pause_over = evtimer_new(loop, on_pause_over, server);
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

void server_take_leave(struct server *server)
{
    unlinkat(server->folder, SOCKET_FILE, 0);
    server_announce(server, 0, json_pack("{ss}", "event", "stopping"));
    server_flush(server);
}

void server_reset(struct server *server)
{
    event_del(server->acceptable);
    event_del(server->pause_over);
    if (server->side_door) {
        int listener = event_get_fd(server->side_door);
        event_free(TAKE(server->side_door));
        close(listener);
    }
    struct connection *connection, *next;
    DL_FOREACH_SAFE(server->connections, connection, next)
        connection_free(connection);
}

void server_set_handlers(struct server *server, struct server_handlers handlers)
{
    server->handlers = handlers;
    event_add(server->acceptable, NULL);
}

void server_free(struct server *server)
{
    if (!server)
        return;
    event_del(server->acceptable);
    drop_fd(&server->listener);
    server_reset(server);
    event_free(server->acceptable);
    event_free(server->pause_over);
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

int64_t server_backlog_pause_ms(const struct server *server)
{
    enum { PAUSE_MS = 50 };
    for (const struct connection *it = server->connections; it; it = it->next)
        if (it->last && it->output.length - it->sent > WIRE_BACKLOG_MAX_BYTES / 4 &&
            clock_steady_ms() - it->read_at < SECOND_MS)
            return PAUSE_MS;
    return 0;
}
