/* Stopping and resuming starts on a part of the machine. */
#include <inttypes.h>

#include "daemon/requests/requests.h"
#include "daemon/services/bookings/bookings.h"
#include "daemon/services/gpus/gpus.h"
#include "store/bookings.h"

static int find_partition(const struct machine *machine, const char *name, struct drains *out,
                          struct error *err)
{
    ssize_t node = machine_find_node(machine, name);
    if (node < 0)
        return error_set(err, ENOENT, "there is no partition '%s'; `tessel status` shows them",
                         name);
    drains_add(out, DRAIN_PARTITION, machine->nodes[node].name);
    return 0;
}

/* All the MIG instances of a card have its number. */
static int find_card(const struct machine *machine, int64_t index, struct drains *out,
                     struct error *err)
{
    for (size_t i = 0; i < machine->n_cards; i++)
        if (machine->cards[i].index == index)
            drains_add(out, DRAIN_CARD, machine->cards[i].uuid);
    return out->count ? 0
                      : error_set(err, ENOENT,
                                  "there is no GPU %" PRId64 "; `tessel status` shows them", index);
}

/* Adds at least one, all of one kind. */
static int read_target(const struct request *request, struct drains *out, struct error *err)
{
    const struct machine *machine = sched_machine(daemon_sched(request->daemon));
    AUTO_FREE char *partition = NULL;
    int64_t index = -1;
    if (json_read_text(request->params, "partition", PARTITION_MAX_BYTES, &partition, err) < 0 ||
        json_read_int(request->params, "gpu", 0, INT32_MAX, &index, err) < 0)
        return error_result(err);
    if (partition && index >= 0)
        return error_set(err, EINVAL, "name a partition or a GPU, not both");
    if (partition)
        return find_partition(machine, partition, out, err);
    if (index >= 0)
        return find_card(machine, index, out, err);
    drains_add(out, DRAIN_MACHINE, "");
    return 0;
}

bool is_drained(const struct daemon *daemon, enum drain_kind kind, const char *name)
{
    return drains_find(daemon_drains(daemon), kind, name) || maintenance_find(daemon, kind, name);
}

static void apply_drains(struct daemon *daemon)
{
    store_set_drains(daemon_store(daemon), daemon_drains(daemon));
    gpus_reset(gpus_of(daemon));
}

/* What is already drained keeps its origin, unless a new reason is given. */
static int drain_now(const struct request *request, const struct drains *target, json_t **ret,
                     struct error *err)
{
    struct drains *drains = daemon_drains(request->daemon);
    AUTO_FREE char *reason = NULL;
    bool changed = false;
    if (read_reason(request, &reason, err) < 0)
        return error_result(err);
    for (const struct drain *it = target->items; it != target->items + target->count; it++) {
        bool is_new = !drains_find(drains, it->kind, it->name);
        if (is_new)
            drains_append(drains, *it);
        if (is_new || reason)
            drain_set_origin(request, drains_find(drains, it->kind, it->name), reason);
        changed |= is_new || reason;
    }
    if (changed)
        apply_drains(request->daemon);
    *ret = json_pack("{so}", "warnings", drain_warnings(request->daemon, target->items));
    return 0;
}

static int request_drain(const struct request *request, json_t **ret, struct error *err)
{
    struct daemon *daemon = request->daemon;
    AUTO(drains_free) struct drains target = { 0 };
    AUTO_JSON json_t *result = NULL;
    if (read_target(request, &target, err) < 0)
        return error_result(err);
    if (json_get_bool(request->params, "only_count"))
        result = json_pack("{sO*}", "name", json_object_get(request->params, "name"));
    else if (json_object_get(request->params, "name"))
        return error_set(err, EINVAL, "'name' goes only with 'only_count'");
    else if ((maintenance_is_asked(request) ? maintenance_plan(request, target.items, &result, err)
                                            : drain_now(request, &target, &result, err)) < 0)
        return error_result(err);
    const char *name = json_get_string(result, "name");
    int drained = name ? maintenance_has_begun(daemon, name, err) : true;
    size_t running = 0;
    if (drained < 0)
        return drained;
    for (const struct drain *it = target.items; it != target.items + target.count; it++) {
        drained &= is_drained(daemon, it->kind, it->name);
        running += sched_count_within(daemon_sched(daemon), it);
    }
    json_object_update_new(
        result, json_pack("{sb sI}", "drained", drained, "running", (json_int_t)running));
    *ret = TAKE(result);
    return 0;
}

/* Resuming the machine resumes every part of it. */
static int request_resume(const struct request *request, json_t **ret, struct error *err)
{
    struct daemon *daemon = request->daemon;
    AUTO(drains_free) struct drains target = { 0 };
    if (read_target(request, &target, err) < 0)
        return error_result(err);
    const struct drain *drain = target.items;
    if (drain->kind != DRAIN_MACHINE && is_drained(daemon, DRAIN_MACHINE, ""))
        return error_set(err, EIO,
                         "the whole machine is drained; a bare `tessel resume` ends that");
    struct drains kept = { 0 };
    for (size_t i = 0; i < daemon_drains(daemon)->count; i++) {
        const struct drain *old = &daemon_drains(daemon)->items[i];
        if (drain->kind != DRAIN_MACHINE && !drains_find(&target, old->kind, old->name))
            drains_append(&kept, *old);
        else
            store_set_drain_origin(daemon_store(daemon), old, NULL);
    }
    drains_free(daemon_drains(daemon));
    *daemon_drains(daemon) = kept;
    *ret = json_pack("{sb}", "drained", false);
    maintenance_end(daemon, drain, *ret);
    gpus_forgive(gpus_of(daemon));
    apply_drains(daemon);
    return 0;
}

const struct service drain_service = {
    .name = "drain",
    .operations = OPERATIONS(
        { "drain",
          request_drain,
          { "partition", "gpu", "only_count", "name", "from", "until", "seconds", "reason", "key" },
          .privilege = "drain" },
        { "resume", request_resume, { "partition", "gpu" }, .privilege = "end a drain" }),
};
