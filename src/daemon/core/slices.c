#include "daemon/core/slices.h"

#include <event2/event.h>
#include <utlist.h>

#include "base/clock.h"

enum { SLICE_MS = 5 };

struct unfinished {
    struct request request; /* which holds a reference to its params */
    const struct sliced_work *work;
    void *state;
    struct strbuf result;
    struct unfinished *prev, *next;
};

struct slices {
    struct daemon *daemon;
    struct unfinished *queue;
    struct event *timer;
};

static void unfinished_free(struct unfinished *it)
{
    it->work->free(it->state);
    json_decref((json_t *)it->request.params);
    strbuf_free(&it->result);
    free(it);
}

static void set_timer(struct slices *slices)
{
    struct timeval pause = clock_timeval(server_backlog_pause_ms(daemon_server(slices->daemon)));
    if (slices->queue && !evtimer_pending(slices->timer, NULL))
        event_add(slices->timer, &pause);
}

/* Takes it, and queues it again unless it is answered. */
static void do_slice(struct slices *slices, struct unfinished *it)
{
    struct error err;
    int64_t end = clock_steady_ms() + SLICE_MS;
    struct connection *connection = it->request.connection;
    int status;
    /* A connection with an attached job may go to a shim in any turn, so it cannot wait for one. */
    do
        status = it->work->step(&it->request, it->state, &it->result, &err);
    while (status == WORK_REMAINS &&
           (clock_steady_ms() < end || (connection && connection_attachment(connection))));
    if (status == WORK_REMAINS) {
        if (it->work->pause)
            it->work->pause(&it->request, it->state);
        DL_APPEND(slices->queue, it);
    } else {
        AUTO_STRBUF struct strbuf result = it->result;
        it->result = (struct strbuf){ 0 };
        unfinished_free(it);
        if (connection)
            connection_answer_text(connection, status == 0 ? &result : NULL, &err);
    }
    set_timer(slices);
}

static void do_next_slice(struct slices *slices)
{
    struct unfinished *first = slices->queue;
    DL_DELETE(slices->queue, first);
    do_slice(slices, first);
}

static void on_timer(evutil_socket_t unused, short what, void *slices)
{
    (void)unused, (void)what;
    do_next_slice(slices);
}

bool slices_remain(const struct daemon *daemon)
{
    const struct slices *slices = daemon_service(daemon, &slices_service);
    return slices->queue;
}

void slices_finish(struct daemon *daemon)
{
    struct slices *slices = daemon_service(daemon, &slices_service);
    while (slices->queue)
        do_next_slice(slices);
    event_del(slices->timer);
}

void slices_add(struct daemon *daemon, const struct sliced_work *work, void *state)
{
    struct unfinished it = { { .daemon = daemon }, work, .state = state };
    do_slice(daemon_service(daemon, &slices_service), xmemdup(&it, sizeof it));
}

int request_in_slices(const struct request *request, const struct sliced_work *work, void *state)
{
    json_incref((json_t *)request->params);
    do_slice(
        daemon_service(request->daemon, &slices_service),
        xmemdup(&(struct unfinished){ *request, work, .state = state }, sizeof(struct unfinished)));
    return ANSWER_DEFERRED;
}

void result_add(struct strbuf *result, json_t *value)
{
    json_write_compact(result, value);
    json_decref(value);
}

static void *create(struct daemon *daemon)
{
    struct slices *slices = xmalloc(sizeof *slices);
    *slices =
        (struct slices){ daemon, .timer = evtimer_new(daemon_loop(daemon), on_timer, slices) };
    return slices;
}

static void destroy(void *context)
{
    struct slices *slices = context;
    struct unfinished *it, *next;
    DL_FOREACH_SAFE(slices->queue, it, next)
        unfinished_free(it);
    event_free(slices->timer);
    free(slices);
}

const struct service slices_service = { .name = "slices", .create = create, .destroy = destroy };
