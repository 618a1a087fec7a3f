#include "daemon/core/attached.h"

#include <event2/event.h>
#include <inttypes.h>

struct attached {
    struct map_entry entry;
    int64_t job;
    struct process_id client;
    struct connection *connection;
    bool unsettled; /* the job waits, and the scheduler may not know where its client is */
};

struct attached_jobs {
    struct daemon *daemon;
    struct map by_job;
    bool unsettled; /* some are */
    struct event *timer;
};

static struct attached_jobs *all_of(const struct daemon *daemon)
{
    return daemon_service(daemon, &attached_service);
}

bool attached_has(const struct daemon *daemon, int64_t job)
{
    return map_find_id(&all_of(daemon)->by_job, job);
}

static void on_timer(evutil_socket_t unused, short what, void *daemon)
{
    (void)unused, (void)what;
    all_of(daemon)->unsettled = true;
}

static void remove_entry(struct daemon *daemon, struct attached *attached)
{
    if (attached->connection)
        connection_attach(attached->connection, NULL);
    map_remove(&all_of(daemon)->by_job, attached);
    free(attached);
}

void attached_let_go(struct daemon *daemon)
{
    MAP_FOREACH(struct attached, attached, &all_of(daemon)->by_job)
        remove_entry(daemon, attached);
}

void attached_add(struct daemon *daemon, int64_t job, struct process_id client)
{
    struct attached *attached = xmalloc(sizeof *attached);
    *attached = (struct attached){ .job = job, .client = client };
    map_add(&all_of(daemon)->by_job, attached, &attached->job, sizeof attached->job);
}

int attached_connect(struct daemon *daemon, int64_t job, struct connection *connection,
                     struct error *err)
{
    struct attached *attached = map_find_id(&all_of(daemon)->by_job, job);
    if (!attached || attached->client.pid != connection_pid(connection))
        return error_set(err, EPERM, "job %" PRId64 " is not attached to this process", job);
    if (attached->connection)
        connection_attach(attached->connection, NULL);
    attached->connection = connection;
    attached->unsettled = all_of(daemon)->unsettled = true;
    connection_attach(connection, attached);
    connection_subscribe(connection, job, job);
    return 0;
}

static void on_closed(void *all, struct connection *connection)
{
    struct daemon *daemon = ((struct attached_jobs *)all)->daemon;
    struct attached *attached = connection_attachment(connection);
    if (!attached)
        return;
    attached->connection = NULL;
    if (!sched_grant(daemon_sched(daemon), attached->job)) /* or its start will be undone */
        daemon_tell(daemon, (struct sched_event){ .kind = EVENT_CLIENT_GONE, .id = attached->job });
}

int attached_hand_over(struct daemon *daemon, int64_t job)
{
    struct attached *attached = map_find_id(&all_of(daemon)->by_job, job);
    return attached && attached->connection ? connection_hand_over(TAKE(attached->connection)) : -1;
}

void attached_note_state(struct daemon *daemon, int64_t job, enum job_state state)
{
    struct attached *attached = map_find_id(&all_of(daemon)->by_job, job);
    if (!attached)
        return;
    attached->unsettled = job_state_is_waiting(state);
    all_of(daemon)->unsettled |= attached->unsettled;
    if (job_state_is_final(state))
        remove_entry(daemon, attached);
}

/* Tells the scheduler which clients are back or gone. */
static void before_pass(void *all)
{
    struct daemon *daemon = ((struct attached_jobs *)all)->daemon;
    if (!all_of(daemon)->unsettled)
        return;
    all_of(daemon)->unsettled = false;
    MAP_FOREACH(struct attached, attached, &all_of(daemon)->by_job) {
        if (!attached->unsettled)
            continue;
        if (!attached->connection && process_exists(attached->client)) {
            event_add(all_of(daemon)->timer, &(struct timeval){ .tv_sec = 1 });
            continue;
        }
        attached->unsettled = false;
        enum sched_event_kind kind = attached->connection ? EVENT_CLIENT_BACK : EVENT_CLIENT_GONE;
        daemon_tell(daemon, (struct sched_event){ .kind = kind, .id = attached->job });
    }
}

static void on_action(void *all, const struct action *action)
{
    if (action->kind == ACTION_RECORD)
        attached_note_state(((struct attached_jobs *)all)->daemon, action->id, action->state);
}

static void *create(struct daemon *daemon)
{
    return xmemdup(&(struct attached_jobs){ daemon, .timer = evtimer_new(daemon_loop(daemon),
                                                                         on_timer, daemon) },
                   sizeof(struct attached_jobs));
}

static void destroy(void *context)
{
    struct attached_jobs *all = context;
    attached_let_go(all->daemon);
    event_free(all->timer);
    free(all);
}

const struct service attached_service = {
    .name = "attached",
    .create = create,
    .destroy = destroy,
    .before_pass = before_pass,
    .on_action = on_action,
    .client_closed = on_closed,
};
