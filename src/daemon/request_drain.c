/* Stopping and resuming starts on a part of the machine. */
#include <inttypes.h>
#include <strings.h>

#include "daemon/requests.h"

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

static int find_card(const struct machine *machine, int64_t index, struct drains *out,
                     struct error *err)
{
    for (size_t i = 0; i < machine->n_cards; i++) {
        if (machine->cards[i].index == index) {
            drains_add(out, DRAIN_CARD, machine->cards[i].uuid);
            return 0;
        }
    }
    return error_set(err, ENOENT, "there is no GPU %" PRId64 "; `tessel status` shows them", index);
}

/* Adds exactly one. */
static int read_target(const struct request *request, struct drains *out, struct error *err)
{
    const struct machine *machine = sched_machine(request->daemon->sched);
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
    for (size_t i = 0; i < daemon->drains.count; i++)
        if (daemon->drains.items[i].kind == kind &&
            strcasecmp(daemon->drains.items[i].name, name) == 0)
            return true;
    return false;
}

static void apply_drains(struct daemon *daemon)
{
    store_set_drains(daemon->store, &daemon->drains);
    daemon_tell(daemon, (struct sched_event){ EVENT_DRAINS, .drains = &daemon->drains });
}

int request_drain(const struct request *request, json_t **ret, struct error *err)
{
    struct daemon *daemon = request->daemon;
    AUTO(drains_free) struct drains target = { 0 };
    if (read_target(request, &target, err) < 0)
        return error_result(err);
    const struct drain *drain = target.items;
    if (!is_drained(daemon, drain->kind, drain->name) &&
        !json_get_bool(request->params, "only_count")) {
        drains_add(&daemon->drains, drain->kind, drain->name);
        apply_drains(daemon);
    }
    *ret = json_pack("{sb sI}", "drained", is_drained(daemon, drain->kind, drain->name), "running",
                     (json_int_t)sched_count_within(daemon->sched, drain));
    return 0;
}

/* Resuming the machine resumes every part of it. */
int request_resume(const struct request *request, json_t **ret, struct error *err)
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
    for (size_t i = 0; drain->kind != DRAIN_MACHINE && i < daemon->drains.count; i++) {
        const struct drain *old = &daemon->drains.items[i];
        if (old->kind != drain->kind || strcasecmp(old->name, drain->name) != 0)
            drains_add(&kept, old->kind, old->name);
    }
    drains_free(&daemon->drains);
    daemon->drains = kept;
    apply_drains(daemon);
    *ret = json_pack("{sb}", "drained", false);
    return 0;
}
