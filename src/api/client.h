/* client.h - a blocking connection to the daemon, which it starts when need be.
 *
 * docs/wire.md describes the requests. A refusal's code becomes err->code: see wire.h. */
#pragma once

#include "base/json/json.h"
#include "base/os/paths.h"

enum client_mode {
    CLIENT_START_DAEMON,
    CLIENT_EXISTING_DAEMON, /* fail with ECONNREFUSED if none runs, and create nothing */
};

struct client;

int client_open(enum client_mode mode, struct client **ret, struct error *err);

/* To the socket in the working directory. It starts nothing, and cannot reconnect. */
int client_open_here(struct client **ret, struct error *err);
/* The same over a connection that is already made, which it takes. */
struct client *client_over(int socket);

/* Sends a request and waits for its result. `params` is an object or NULL, and is consumed.
 * Fails with ECONNRESET if the daemon goes away before it answers. */
int client_call(struct client *client, const char *op, json_t *params, json_t **ret_result,
                struct error *err);

/* The same, but reconnects and asks again if the daemon goes away. For requests that do no harm
 * when repeated. */
int client_call_retrying(struct client *client, const char *op, json_t *params, json_t **ret_result,
                         struct error *err);

/* For `report` and `history`, whose result follows as an event of the same name. */
int client_inquire(struct client *client, const char *op, json_t *params, json_t **ret_result,
                   struct error *err);

/* Asks for the events of these jobs, in place of any others. Any reconnection ends that. */
int client_subscribe(struct client *client, int64_t first, int64_t last, struct error *err);
bool client_is_subscribed(const struct client *client);

/* The next event, including those that arrived during calls. Returns 1, or 0 after `timeout_ms`
 * (-1: never); fails with ECONNRESET once the daemon is gone. */
int client_next_event(struct client *client, int timeout_ms, json_t **ret_event, struct error *err);

/* After ECONNRESET. Starts the daemon again, and fails if it cannot start or keeps dying. */
int client_reconnect(struct client *client, struct error *err);

/* For commands that wait anyway: from now on, reconnecting waits out a daemon that cannot start or
 * was stopped on purpose, with a note on stderr. */
void client_be_patient(struct client *client);

/* Blocks until the connection is closed: by a daemon, once it has let go of its state folder. */
void client_await_hangup(struct client *client);

/* For poll(), and for talking to a shim that has been handed the daemon's end. */
int client_socket(const struct client *client);

const struct paths *client_paths(const struct client *client);

/* Takes NULL. */
void client_close(struct client *client);

static inline void client_closep(struct client **client)
{
    client_close(*client);
}

#define AUTO_CLIENT AUTO(client_closep)
