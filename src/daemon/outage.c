#include "daemon/outage.h"

#include <event2/event.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "daemon/children.h"
#include "daemon/requests.h"

#define TRIAL_FILE "trial"
/* The trial may pass though the database fails, as when somebody else has it locked. */
enum { TRIAL_BYTES = 256 << 10, SECONDS_IF_TRIAL_PASSES = 5 };

struct outage {
    struct daemon *daemon;
    struct error cause;
    bool trial_failed, over;
    int seconds;
};

static bool disk_takes_writes(void)
{
    AUTO_CLOSE int file = open(TRIAL_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    unlink(TRIAL_FILE);
    return file >= 0 && posix_fallocate(file, 0, TRIAL_BYTES) == 0 && fsync(file) == 0;
}

static void on_second(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    struct outage *outage = argument;
    outage->over |=
        outage->trial_failed ? disk_takes_writes() : ++outage->seconds >= SECONDS_IF_TRIAL_PASSES;
}

static int admit(void *outage, struct connection *connection, struct error *err)
{
    (void)outage, (void)connection, (void)err;
    return 0;
}

static void forget(void *outage, struct connection *connection)
{
    (void)outage, (void)connection;
}

static int answer(void *argument, struct connection *connection, const char *op,
                  const json_t *params, json_t **ret, struct error *err)
{
    (void)params;
    struct outage *outage = argument;
    bool stops = strcmp(op, "stop") == 0 && connection_identity(connection)->uid == geteuid();
    outage->daemon->stopping |= stops;
    outage->over |= !stops && outage->trial_failed && disk_takes_writes();
    if (!stops && strcmp(op, "ping") != 0) {
        *err = outage->cause;
        return error_result(err);
    }
    *ret = request_describe_daemon(outage->daemon);
    json_object_set_new(*ret, "warning", json_from_text(outage->cause.text));
    return 0;
}

void outage_sit_out(struct daemon *daemon, const struct error *cause)
{
    struct outage outage = { daemon, *cause, .trial_failed = !disk_takes_writes() };
    outage.cause.code = ENOSPC;
    struct server *server = daemon->server;
    server_set_handlers(server, (struct server_handlers){ &outage, admit, answer, forget });
    struct children *reaper = children_new(daemon->loop);
    struct event *timer = event_new(daemon->loop, -1, EV_PERSIST, on_second, &outage);
    event_add(timer, &(struct timeval){ .tv_sec = 1 });
    /* Whoever finds it over gets no answer, and so asks again. */
    while (!outage.over && !daemon->stopping) {
        server_flush(server);
        event_base_loop(daemon->loop, EVLOOP_ONCE);
    }
    if (daemon->stopping)
        server_take_leave(server);
    event_free(timer);
    children_free(reaper);
}
