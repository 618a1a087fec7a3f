#include "daemon/attached.h"

#include <event2/event.h>
#include <inttypes.h>

struct attached {
    struct map_entry entry;
    int64_t job;
    struct process_id client;
    struct connection *connection;
    bool unsettled; /* the job waits, and the scheduler may not know where its client is */
};

static void on_timer(evutil_socket_t unused, short what, void *daemon)
{
    (void)unused, (void)what;
    ((struct daemon *)daemon)->attached_unsettled = true;
}

void attached_init(struct daemon *daemon)
{
    daemon->attached_timer = evtimer_new(daemon->loop, on_timer, daemon);
}

static void remove_entry(struct daemon *daemon, struct attached *attached)
{
    if (attached->connection)
        connection_attach(attached->connection, NULL);
    map_remove(&daemon->attached, attached);
    free(attached);
}

void attached_free(struct daemon *daemon)
{
    MAP_FOREACH(struct attached, attached, &daemon->attached)
        remove_entry(daemon, attached);
    if (daemon->attached_timer)
        event_free(TAKE(daemon->attached_timer));
}

void attached_add(struct daemon *daemon, int64_t job, struct process_id client)
{
    struct attached *attached = xmalloc(sizeof *attached);
    *attached = (struct attached){ .job = job, .client = client };
    map_add(&daemon->attached, attached, &attached->job, sizeof attached->job);
}

int attached_connect(struct daemon *daemon, int64_t job, struct connection *connection,
                     struct error *err)
{
    struct attached *attached = map_find_id(&daemon->attached, job);
    if (!attached || attached->client.pid != connection_pid(connection))
        return error_set(err, EPERM, "job %" PRId64 " is not attached to this process", job);
    if (attached->connection)
        connection_attach(attached->connection, NULL);
    attached->connection = connection;
    attached->unsettled = daemon->attached_unsettled = true;
    connection_attach(connection, attached);
    connection_subscribe(connection, job, job);
    return 0;
}

void attached_closed(struct daemon *daemon, const struct connection *connection)
{
    struct attached *attached = connection_attachment(connection);
    if (!attached)
        return;
    attached->connection = NULL;
    daemon_tell(daemon, (struct sched_event){ .kind = EVENT_CLIENT_GONE, .id = attached->job });
}

bool attached_answer_early(struct daemon *daemon, int64_t job)
{
    struct attached *attached = map_find_id(&daemon->attached, job);
    return attached && attached->connection && connection_answer_early(attached->connection);
}

int attached_hand_over(struct daemon *daemon, int64_t job)
{
    struct attached *attached = map_find_id(&daemon->attached, job);
    return attached && attached->connection ? connection_hand_over(TAKE(attached->connection)) : -1;
}

void attached_note_state(struct daemon *daemon, int64_t job, enum job_state state)
{
    struct attached *attached = map_find_id(&daemon->attached, job);
    if (!attached)
        return;
    attached->unsettled = job_state_is_waiting(state);
    daemon->attached_unsettled |= attached->unsettled;
    if (job_state_is_final(state))
        remove_entry(daemon, attached);
}

void attached_settle(struct daemon *daemon)
{
    if (!daemon->attached_unsettled)
        return;
    daemon->attached_unsettled = false;
    MAP_FOREACH(struct attached, attached, &daemon->attached) {
        if (!attached->unsettled)
            continue;
        if (!attached->connection && process_exists(attached->client)) {
            event_add(daemon->attached_timer, &(struct timeval){ .tv_sec = 1 });
            continue;
        }
        attached->unsettled = false;
        enum sched_event_kind kind = attached->connection ? EVENT_CLIENT_BACK : EVENT_CLIENT_GONE;
        daemon_tell(daemon, (struct sched_event){ .kind = kind, .id = attached->job });
    }
}
