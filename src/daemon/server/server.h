/* server.h - the socket: connections, requests, and replies that wait for the commit.
 *
 * Nothing reaches a client before server_flush(), so none hears of what is not on disk. */
#pragma once

#include <sys/socket.h>

#include "base/os/identity.h"

struct event_base;
struct server;
struct connection;

/* connection_answer() will give the answer. Until then no further request is read from that
 * connection, and only server_reset() or server_free() frees it. */
enum { ANSWER_DEFERRED = 1 };

struct server_handlers {
    void *context;
    /* Before any request is read. A failure is sent to the client, which is then dropped. */
    int (*opened)(void *context, struct connection *connection, struct error *err);
    /* Sets *ret_result and returns 0, or fails, or returns ANSWER_DEFERRED. */
    int (*request)(void *context, struct connection *connection, const char *op,
                   const json_t *params, json_t **ret_result, struct error *err);
    /* Just before a connection is freed. */
    void (*closed)(void *context, struct connection *connection);
};

/* Listens in the open folder, which must outlive the server. Clients wait at the socket until there
 * are handlers. */
int server_new(struct event_base *loop, int folder, struct server **ret, struct error *err);
/* A second socket, for all who can reach that folder, unless there is one. Returns 0 or -errno. */
int server_open_side_door(struct server *server, int folder);
/* Takes one end of a socket pair, which must not block, for a client that may only look. NULL if
 * that fails. */
struct connection *server_adopt_onlooker(struct server *server, int socket);
/* Drops every connection and the side door, calling no handler. New clients wait at the socket. */
void server_reset(struct server *server);
void server_set_handlers(struct server *server, struct server_handlers handlers);
/* Removes the socket, and tells all clients that the daemon stops on purpose. */
void server_take_leave(struct server *server);
/* Calls no handler. Takes NULL. */
void server_free(struct server *server);

/* Whether a flush would do anything. */
bool server_has_news(const struct server *server);
/* Sends all that has been said since the last flush. */
void server_flush(struct server *server);
/* Instead, answers each of those requests with `err`, and drops the events. The server can
 * then only be reset or freed. */
void server_retract(struct server *server, const struct error *err);

bool server_is_watched(const struct server *server, int64_t job);
/* To those who subscribe to this job, or with 0 to all. Consumes `event`. */
void server_announce(struct server *server, int64_t job, json_t *event);
/* The same, in the form that `choose` picks for each, which stays the caller's. */
typedef json_t *event_choice_fn(void *context, const struct connection *connection);
void server_announce_each(struct server *server, int64_t job, event_choice_fn *choose,
                          void *context);

/* Lets go on the connections of this user that were paused. */
void server_resume(struct server *server, uid_t uid);

const struct identity *connection_identity(const struct connection *connection);
bool connection_is_onlooker(const struct connection *connection);
bool connection_is_by_side_door(const struct connection *connection);
/* From now on it acts as that user, in a role that is only a name to the server; NULL at first. */
void connection_assume(struct connection *connection, const char *role,
                       const struct identity *identity);
const char *connection_role(const struct connection *connection);
pid_t connection_pid(const struct connection *connection);
/* How many its user has, itself included. */
size_t connection_count(const struct connection *connection);
/* While it opens: read no request yet. */
void connection_pause(struct connection *connection);
void connection_subscribe(struct connection *connection, int64_t first, int64_t last);
/* For the deferred request: its result, which is consumed, or if that is NULL, `err`. */
void connection_answer(struct connection *connection, json_t *result, const struct error *err);
/* The same with the result as JSON text. Both may also be called before the handler returns. */
void connection_answer_text(struct connection *connection, const struct strbuf *result,
                            const struct error *err);
/* How long work that makes many events should pause, so that subscribers who do read keep up. */
int64_t server_backlog_pause_ms(const struct server *server);
/* Tells the handler, and frees it. */
void connection_close(struct connection *connection);
/* Consumes `event`. */
void connection_send(struct connection *connection, json_t *event);
/* An event that is already a line of JSON. */
void connection_send_line(struct connection *connection, const struct strbuf *line);

void *connection_attachment(const struct connection *connection);
void connection_attach(struct connection *connection, void *attachment);

/* After a flush: frees the connection, calling no handler, and returns its socket. Gives -1 if the
 * client has left some of what it was sent unread. */
int connection_hand_over(struct connection *connection);
