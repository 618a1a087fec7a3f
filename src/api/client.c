#include "api/client.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/connect.h"
#include "api/wire.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/os/lines.h"
#include "base/text/escape.h"

enum {
    POLL_MS = 100,
    /* How long a command inside a job waits for somebody else to start the daemon. */
    INSIDE_JOB_PATIENCE_MS = 10000,
    /* The same for a daemon that is not ours to start, and may only be restarting. */
    RESTART_PATIENCE_MS = 2000,
    /* A daemon that dies this soon after each of this many connections will go on doing so. */
    SHORT_LIFE_MS = 250,
    SHORT_LIVES_MAX = 100,
    /* The request that finds the disk full is refused, though it may work once the daemon knows. */
    TRIES_ON_A_FULL_DISK = 3,
};

struct client {
    struct paths paths;
    int folder, socket;
    struct lines input;
    struct stall stall;
    int64_t last_request;
    json_t *events; /* that arrived during a call */
    size_t next_event;
    int64_t connected_at;
    int short_lives;
    bool subscribed, patient;
    bool daemon_stopped; /* on purpose, so it is not ours to start again */
};

static int adopt_socket(struct client *client, int socket, struct error *err)
{
    client->socket = socket;
    client->connected_at = clock_steady_ms();
    client->daemon_stopped = false;
    struct ucred peer;
    if (wire_peer(socket, &peer) < 0 || (peer.uid != geteuid() && peer.uid != 0))
        return error_set(err, EPERM,
                         "the daemon in %s is another user's; set TESSEL_HOME to a folder of yours",
                         client->paths.state);
    return 0;
}

static bool state_is_gone(const struct client *client)
{
    struct stat info;
    return fstat(client->folder, &info) < 0 || info.st_nlink == 0;
}

/* Until `deadline`; fails with `err` as it was. */
static int await_daemon(struct client *client, int64_t deadline, struct error *err)
{
    for (; clock_steady_ms() < deadline; clock_sleep_ms(POLL_MS)) {
        int socket = wire_connect(client->folder);
        if (socket >= 0)
            return socket;
        if (state_is_gone(client))
            return error_set(err, EIO, "the state folder %s was removed", client->paths.state);
    }
    return error_result(err);
}

static int start_or_await(struct client *client, struct error *err)
{
    int socket = autostart_connect(&client->paths, client->folder, err);
    return socket == -ENOTCONN ? await_daemon(client, clock_steady_ms() + RESTART_PATIENCE_MS, err)
                               : socket;
}

static int connect_first(struct client *client, enum client_mode mode, struct error *err)
{
    bool start = mode == CLIENT_START_DAEMON;
    const char *path = paths_socket_folder(&client->paths);
    client->folder = wire_open_folder(path, false, err);
    if (client->folder == -ENOENT && start)
        client->folder =
            autostart_check(&client->paths, -1, err) ?: wire_open_folder(path, true, err);
    if (client->folder < 0 && (start || client->folder != -ENOENT))
        return client->folder;
    int socket = client->folder < 0 ? -ENOENT : wire_connect(client->folder);
    if (socket < 0 && !start)
        return error_set(err, ECONNREFUSED, "the daemon is not running");
    if (socket < 0)
        socket = start_or_await(client, err);
    if (socket == -EDEADLK)
        socket = await_daemon(client, clock_steady_ms() + INSIDE_JOB_PATIENCE_MS, err);
    return socket < 0 ? socket : adopt_socket(client, socket, err);
}

int client_open(enum client_mode mode, struct client **ret, struct error *err)
{
    AUTO_CLIENT struct client *client = xcalloc(1, sizeof *client);
    client->folder = client->socket = -1;
    client->events = json_array();
    if (paths_find(&client->paths, err) < 0 || connect_first(client, mode, err) < 0)
        return error_result(err);
    *ret = TAKE(client);
    return 0;
}

struct client *client_over(int socket)
{
    struct client *client = xmalloc(sizeof *client);
    *client = (struct client){ .folder = -1, .socket = socket, .events = json_array() };
    return client;
}

int client_open_here(struct client **ret, struct error *err)
{
    AUTO_CLOSE int folder = open(".", O_PATH | O_DIRECTORY | O_CLOEXEC);
    int socket = wire_connect(folder);
    if (socket < 0)
        return error_set(err, ECONNRESET, "the daemon is not running");
    *ret = client_over(socket);
    (*ret)->folder = take_fd(&folder);
    return 0;
}

/* Whether a daemon left its socket behind, as one that is stopped on purpose does not. */
static bool daemon_died(const struct client *client)
{
    return !client->daemon_stopped && faccessat(client->folder, SOCKET_FILE, F_OK, 0) == 0;
}

/* Returns a connection, however long that takes, unless the state folder goes. */
static int reconnect_patiently(struct client *client, struct error *err)
{
    for (bool reported = false;; reported = true) {
        int socket = daemon_died(client) ? autostart_connect(&client->paths, client->folder, err)
                                         : error_set(err, ECONNREFUSED, "the daemon is stopped");
        /* A quick restart needs no remark. */
        if (socket < 0)
            socket = await_daemon(client, clock_steady_ms() + 2 * SECOND_MS, err);
        if (socket >= 0 || state_is_gone(client))
            return socket;
        AUTO_FREE char *cause = escape_text(err->text);
        if (!reported)
            fprintf(stderr, "tessel: %s; waiting for %s\n", cause,
                    paths_are_system(&client->paths) ? "it" : "`tessel daemon start`");
    }
}

int client_reconnect(struct client *client, struct error *err)
{
    drop_fd(&client->socket);
    lines_free(&client->input);
    json_array_clear(client->events);
    client->next_event = 0;
    client->subscribed = false;

    bool short_life = clock_steady_ms() - client->connected_at < SHORT_LIFE_MS;
    client->short_lives = short_life ? client->short_lives + 1 : 0;
    if (client->short_lives == SHORT_LIVES_MAX)
        return error_set(err, EIO, "the daemon keeps dying; see %s/" DAEMON_LOG_FILE,
                         client->paths.state);
    clock_sleep_ms(client->short_lives);

    int socket = wire_connect(client->folder);
    if (socket < 0)
        socket = client->patient ? reconnect_patiently(client, err) : start_or_await(client, err);
    return socket < 0 ? socket : adopt_socket(client, socket, err);
}

void client_be_patient(struct client *client)
{
    client->patient = true;
}

static int connection_lost(struct error *err)
{
    return error_set(err, ECONNRESET, "the daemon went away before it answered");
}

/* Returns 1, or 0 at the deadline. `asked` says that a reply is due. */
static int receive(struct client *client, int64_t deadline, bool asked, json_t **ret,
                   struct error *err)
{
    while (!lines_next(&client->input, ret)) {
        /* A caller with no timeout to spend has its own loop, and maybe a screen: print nothing. */
        bool nonblocking = deadline <= clock_steady_ms();
        if (nonblocking ? poll(&(struct pollfd){ client->socket, POLLIN, 0 }, 1, 0) <= 0
                        : !stall_poll(&client->stall, client->socket, POLLIN, deadline, asked))
            return 0;
        client->stall = (struct stall){ 0 };
        if (lines_fill(&client->input, client->socket, WIRE_BACKLOG_MAX_BYTES) < 0)
            return connection_lost(err);
    }
    if (!*ret)
        return error_set(err, EPROTO, "the daemon sent something that is not JSON");
    if (json_member_is(*ret, "event", "stopping"))
        client->daemon_stopped = true;
    return 1;
}

/* Consumes `request`. If this fails, the daemon may still have said why before it hung up. */
static void send_request(struct client *client, json_t *request)
{
    AUTO_STRBUF struct strbuf line = { 0 };
    lines_encode(&line, request);
    json_decref(request);
    client->stall = (struct stall){ .reported = client->stall.reported };
    for (size_t done = 0; done < line.length;) {
        ssize_t sent =
            send(client->socket, line.data + done, line.length - done, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent >= 0)
            done += (size_t)sent;
        else if (errno == EAGAIN)
            stall_poll(&client->stall, client->socket, POLLOUT, NEVER, true);
        else if (errno != EINTR)
            return;
    }
}

static int call_once(struct client *client, const char *op, json_t *params, json_t **ret_result,
                     struct error *err)
{
    json_t *request =
        json_pack("{si sI ss so}", "v", WIRE_VERSION, "id", (json_int_t)++client->last_request,
                  "op", op, "params", params ?: json_object());
    send_request(client, request);
    for (;;) {
        AUTO_JSON json_t *message = NULL;
        if (receive(client, NEVER, true, &message, err) < 0)
            return error_result(err);
        if (json_object_get(message, "event")) {
            json_array_append(client->events, message);
            continue;
        }
        if (json_object_get(message, "error"))
            return wire_error_from_json(json_object_get(message, "error"), err);
        if (ret_result)
            *ret_result = json_incref(json_object_get(message, "result"));
        return 0;
    }
}

/* A request that is refused for the disk has done nothing, or only what a repeat passes over. */
int client_call(struct client *client, const char *op, json_t *params, json_t **ret_result,
                struct error *err)
{
    AUTO_JSON json_t *kept = params;
    int result = call_once(client, op, json_incref(kept), ret_result, err);
    for (int tries = 1; result == -ENOSPC && client->paths.state && !client->patient &&
                        tries < TRIES_ON_A_FULL_DISK;
         tries++)
        result = client_reconnect(client, err)
                     ?: call_once(client, op, json_incref(kept), ret_result, err);
    return result;
}

int client_call_retrying(struct client *client, const char *op, json_t *params, json_t **ret_result,
                         struct error *err)
{
    AUTO_JSON json_t *kept = params;
    for (bool reported = false;;) {
        int result = client_call(client, op, json_incref(kept), ret_result, err);
        if (result == -ENOSPC && client->patient) {
            AUTO_FREE char *cause = escape_text(err->text);
            if (!reported)
                fprintf(stderr, "tessel: %s\n", cause);
            reported = true;
            clock_sleep_ms(SECOND_MS);
        } else if (result != -ECONNRESET) {
            return result;
        } else if (client_reconnect(client, err) < 0) {
            return error_result(err);
        }
    }
}

int client_subscribe(struct client *client, int64_t first, int64_t last, struct error *err)
{
    json_t *params = json_pack("{sI sI}", "first", (json_int_t)first, "last", (json_int_t)last);
    int result = client_call_retrying(client, "subscribe", params, NULL, err);
    client->subscribed = result == 0;
    return result;
}

bool client_is_subscribed(const struct client *client)
{
    return client->subscribed;
}

int client_next_event(struct client *client, int timeout_ms, json_t **ret_event, struct error *err)
{
    if (client->next_event < json_array_size(client->events)) {
        *ret_event = json_incref(json_array_get(client->events, client->next_event++));
        return 1;
    }
    json_array_clear(client->events);
    client->next_event = 0;
    return receive(client, timeout_ms < 0 ? NEVER : clock_steady_ms() + timeout_ms, false,
                   ret_event, err);
}

int client_inquire(struct client *client, const char *op, json_t *params, json_t **ret_result,
                   struct error *err)
{
    AUTO_JSON json_t *event = NULL;
    if (client_call_retrying(client, op, params, NULL, err) < 0)
        return error_result(err);
    while (!json_member_is(event, "event", op)) {
        json_decref(TAKE(event));
        if (client_next_event(client, -1, &event, err) < 0)
            return error_result(err);
    }
    AUTO_FREE char *failure = json_get_text(event, "failure");
    if (failure)
        return error_set(err, EIO, "tessel-report %s", failure);
    *ret_result = json_incref(json_object_get(event, "result"));
    return 0;
}

void client_await_hangup(struct client *client)
{
    struct error ignored;
    for (json_t *message; receive(client, NEVER, true, &message, &ignored) > 0;)
        json_decref(message);
}

int client_socket(const struct client *client)
{
    return client->socket;
}

const struct paths *client_paths(const struct client *client)
{
    return &client->paths;
}

void client_close(struct client *client)
{
    if (!client)
        return;
    drop_fd(&client->socket);
    drop_fd(&client->folder);
    lines_free(&client->input);
    json_decref(client->events);
    paths_free(&client->paths);
    free(client);
}
