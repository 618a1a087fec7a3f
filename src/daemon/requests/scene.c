/* What the dashboard and `tessel top` draw. Whoever asks, it is no more than any user may see. */
#include <inttypes.h>

#include "base/clock.h"
#include "daemon/requests/requests.h"
#include "daemon/services/bookings/bookings.h"
#include "daemon/services/views/job_json.h"

enum { QUEUE_DEFAULT = 50, QUEUE_MAX = 1000, RUNNING_MAX = 1000, ENDED_SHOWN = 10 };

struct tiles {
    const struct daemon *daemon;
    json_t *list;
};

static json_t *add_tile(const struct tiles *tiles, int64_t id)
{
    json_t *tile = job_json(tiles->daemon, ONLOOKER, id, VIEW_TILE);
    json_array_append_new(tiles->list, tile);
    return tile;
}

static void add_in_line(void *tiles, int64_t id, size_t more)
{
    json_object_set_new(add_tile(tiles, id), "more", json_integer((json_int_t)more));
}

/* It holds others up, so it is listed however far down it stands. */
static void add_if_missing(void *argument, int64_t id, const struct needs *needs, int64_t at)
{
    (void)needs, (void)at;
    const struct tiles *tiles = argument;
    JSON_FOREACH(tile, tiles->list)
        if (json_get_int(tile, "id") == id)
            return;
    add_in_line(argument, id, 0);
}

/* Those that wait for something other than room follow, and keep a few places. */
static json_t *queue_json(struct daemon *daemon, size_t limit)
{
    AUTO(ids_free) struct ids oldest = { 0 };
    AUTO(ids_free) struct ids others = { 0 };
    store_select(daemon_store(daemon), &(struct selector){ .states[JOB_PENDING] = true }, 0,
                 QUEUE_MAX, &oldest);
    store_select(daemon_store(daemon), &(struct selector){ .states[JOB_HELD] = true }, 0, limit,
                 &oldest);
    for (size_t i = 0; i < oldest.count; i++)
        if (!sched_is_in_line(daemon_sched(daemon), oldest.items[i]))
            APPEND(others.items, others.count) = oldest.items[i];

    struct tiles tiles = { daemon, json_array() };
    sched_each_in_line(daemon_sched(daemon), limit - MIN(others.count, limit / 4), add_in_line,
                       &tiles);
    if (limit)
        sched_each_reservation(daemon_sched(daemon), add_if_missing, &tiles);
    for (size_t i = 0; i < others.count && json_array_size(tiles.list) < limit; i++)
        add_in_line(&tiles, others.items[i], 0);
    return tiles.list;
}

static void add_reservation(void *argument, int64_t id, const struct needs *needs, int64_t at)
{
    (void)needs;
    const struct tiles *tiles = argument;
    const struct sched *sched = daemon_sched(tiles->daemon);
    json_t *cards = json_array();
    for (size_t i = 0; i < sched_machine(sched)->n_cards; i++)
        if (sched_reservation_has_card(sched, id, i))
            json_array_append_new(cards, json_integer(sched_machine(sched)->cards[i].index));
    json_object_update_new(
        add_tile(tiles, id),
        json_pack("{so so}", "due_at", json_from_time(at == NEVER ? 0 : at), "gpus", cards));
}

static int request_scene(const struct request *request, json_t **ret, struct error *err)
{
    struct daemon *daemon = request->daemon;
    int64_t limit = QUEUE_DEFAULT;
    if (json_read_int(request->params, "limit", 0, QUEUE_MAX, &limit, err) < 0)
        return error_result(err);
    AUTO(ids_free) struct ids running = { 0 };
    AUTO(ids_free) struct ids ended = { 0 };
    select_running(daemon, RUNNING_MAX, &running);
    store_select_recent(daemon_store(daemon), ENDED_SHOWN, &ended);
    struct tiles reserved = { daemon, json_array() };
    sched_each_reservation(daemon_sched(daemon), add_reservation, &reserved);

    *ret = machine_status_json(daemon);
    json_object_update_new(*ret,
                           json_pack("{so so so so so so}", "now", json_from_time(clock_wall_ms()),
                                     "running", jobs_json(daemon, ONLOOKER, &running, VIEW_TILE),
                                     "waiting", queue_json(daemon, (size_t)limit), "ended",
                                     jobs_json(daemon, ONLOOKER, &ended, VIEW_TILE), "reservations",
                                     reserved.list, "quota", quota_tree_json(daemon)));
    json_object_set_new(*ret, "quota_warnings",
                        json_from_strv(&sched_machine(daemon_sched(daemon))->quotas.warnings));
    json_object_set_new(*ret, "periods", bookings_periods_json(daemon));
    return 0;
}

static int request_job(const struct request *request, json_t **ret, struct error *err)
{
    int64_t id = 0;
    if (json_read_int(request->params, "id", 1, JOB_ID_MAX, &id, err) < 0)
        return error_result(err);
    AUTO_JSON json_t *tile = job_json(request->daemon, ONLOOKER, id, VIEW_TILE);
    if (!tile)
        return error_set(err, ENOENT, "there is no job %" PRId64, id);
    *ret = job_json(request->daemon, ONLOOKER, id, VIEW_SERIES);
    json_object_update_missing(*ret, tile);
    return 0;
}

const struct service scene_service = {
    .name = "scene",
    .operations = OPERATIONS(
        { "scene", request_scene, { "limit" }, .for_onlookers = true, .in_outage = true },
        { "job", request_job, { "id" }, .for_onlookers = true, .in_outage = true }),
};
