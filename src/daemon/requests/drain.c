/* Stopping and resuming starts on a part of the machine. */
#include <inttypes.h>

#include "daemon/requests/requests.h"
#include "daemon/services/gpus/gpus.h"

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
    return drains_find(daemon_drains(daemon), kind, name) != NULL;
}

static void apply_drains(struct daemon *daemon)
{
    store_set_drains(daemon_store(daemon), daemon_drains(daemon));
    gpus_reset(gpus_of(daemon));
}

static int request_drain(const struct request *request, json_t **ret, struct error *err)
{
    struct daemon *daemon = request->daemon;
    AUTO(drains_free) struct drains target = { 0 };
    if (read_target(request, &target, err) < 0)
        return error_result(err);
    size_t before = daemon_drains(daemon)->count, running = 0;
    bool drained = true;
    for (const struct drain *it = target.items; it != target.items + target.count; it++) {
        if (!is_drained(daemon, it->kind, it->name) &&
            !json_get_bool(request->params, "only_count"))
            drains_append(daemon_drains(daemon), *it);
        drained &= is_drained(daemon, it->kind, it->name);
        running += sched_count_within(daemon_sched(daemon), it);
    }
    if (daemon_drains(daemon)->count != before)
        apply_drains(daemon);
    *ret = json_pack("{sb sI}", "drained", drained, "running", (json_int_t)running);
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
    for (size_t i = 0; drain->kind != DRAIN_MACHINE && i < daemon_drains(daemon)->count; i++) {
        const struct drain *old = &daemon_drains(daemon)->items[i];
        if (!drains_find(&target, old->kind, old->name))
            drains_append(&kept, *old);
    }
    drains_free(daemon_drains(daemon));
    *daemon_drains(daemon) = kept;
    gpus_forgive(gpus_of(daemon));
    apply_drains(daemon);
    *ret = json_pack("{sb}", "drained", false);
    return 0;
}

const struct service drain_service = {
    .name = "drain",
    .operations = OPERATIONS(
        { "drain", request_drain, { "partition", "gpu", "only_count" }, .privilege = "drain" },
        { "resume", request_resume, { "partition", "gpu" }, .privilege = "end a drain" }),
};
