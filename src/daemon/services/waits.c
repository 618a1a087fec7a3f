/* `tessel wait` inside jobs, and telling one that it would never end. */
#include "daemon/core/request.h"
#include "daemon/services.h"
#include "daemon/services/timer.h"

/* If the first so many can end, the rest are looked at once those have. */
enum { AWAITED_EXAMINED = 1000 };

struct wait {
    struct connection *connection;
    int64_t job;
    struct selector awaited;
};

struct waits {
    struct daemon *daemon;
    struct wait *items; /* oldest first */
    size_t count;
    struct timer *timer;
    /* A cycle must be there twice in a row, since a wait may be about to be given up. */
    const struct connection *suspect;
};

static void waits_drop(void *context, struct connection *connection)
{
    struct waits *waits = context;
    size_t kept = 0;
    for (size_t i = 0; i < waits->count; i++)
        if (waits->items[i].connection == connection)
            selector_free(&waits->items[i].awaited);
        else
            waits->items[kept++] = waits->items[i];
    waits->count = kept;
    if (!kept)
        timer_set(waits->timer, NEVER);
}

static ssize_t find_deadlock(const struct waits *waits, struct reason *ret)
{
    AUTO_FREE struct waiter *waiters = xcalloc(waits->count, sizeof *waiters);
    for (size_t i = 0; i < waits->count; i++) {
        struct ids ids = { 0 };
        store_select(daemon_store(waits->daemon), &waits->items[i].awaited, 0, AWAITED_EXAMINED,
                     &ids);
        waiters[i] = (struct waiter){ waits->items[i].job, ids.items, ids.count };
    }
    ssize_t found = sched_find_deadlock(daemon_sched(waits->daemon), waiters, waits->count, ret);
    for (size_t i = 0; i < waits->count; i++)
        free((void *)waiters[i].awaited);
    return found;
}

static void on_timer(void *argument)
{
    struct waits *waits = argument;
    struct reason cycle;
    timer_set(waits->timer, SECOND_MS);
    ssize_t found = find_deadlock(waits, &cycle);
    struct connection *connection = found < 0 ? NULL : waits->items[found].connection;
    bool confirmed = connection && connection == waits->suspect;
    waits->suspect = confirmed ? NULL : connection;
    if (!confirmed)
        return;
    connection_send(connection,
                    json_pack("{ss so}", "event", "deadlock", "text", json_from_text(cycle.text)));
    waits_drop(waits, connection);
}

static void *create(struct daemon *daemon)
{
    struct waits *waits = xmalloc(sizeof *waits);
    *waits = (struct waits){ daemon, .timer = timer_new(daemon_loop(daemon), on_timer, waits) };
    return waits;
}

static void destroy(void *context)
{
    struct waits *waits = context;
    while (waits->count)
        waits_drop(waits, waits->items[0].connection);
    timer_free(waits->timer);
    free(waits->items);
    free(waits);
}

static int request_await(const struct request *request, json_t **ret, struct error *err)
{
    struct daemon *daemon = request->daemon;
    struct waits *waits = daemon_service(daemon, &waits_service);
    AUTO(selector_free) struct selector awaited = { 0 };
    AUTO(ids_free) struct ids named = { 0 };
    if (request_check_unattached(request, "wait for others", err) < 0 ||
        request_selector(request, &awaited, &named, err) < 0)
        return error_result(err);
    int64_t job = daemon_backend(daemon)->ops->enclosing_job(daemon_backend(daemon),
                                                             connection_pid(request->connection));
    *ret = json_pack("{so}", "job", json_from_figure(job ?: -1));
    waits_drop(waits, request->connection);
    if (!job)
        return 0;
    for (enum job_state state = 0; state < JOB_STATE_COUNT; state++)
        awaited.states[state] = !job_state_is_final(state);
    APPEND(waits->items, waits->count) = (struct wait){ request->connection, job, awaited };
    awaited = (struct selector){ 0 };
    timer_set_within(waits->timer, SECOND_MS);
    return 0;
}

const struct service waits_service = {
    .name = "waits",
    .operations = OPERATIONS({ "await", request_await, .params = { "select" }, .in_outage = true }),
    .create = create,
    .destroy = destroy,
    .client_closed = waits_drop,
};
