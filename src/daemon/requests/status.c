#include <sys/utsname.h>

#include "daemon/core/continuity.h"
#include "daemon/core/settings.h"
#include "daemon/core/stall.h"
#include "daemon/requests/requests.h"
#include "daemon/services/bookings/bookings.h"
#include "daemon/services/gpus/gpus.h"
#include "daemon/services/memory_watch.h"
#include "daemon/services/offers.h"
#include "daemon/services/views/job_json.h"

enum { JOBS_DEFAULT = 10, JOBS_MAX = 1000 };

/* `node` is -1 for the whole machine. */
static json_t *amount_json(const struct sched *sched, ssize_t node, size_t resource, int64_t total)
{
    int64_t scale = resource_scale(resource);
    return json_pack("{so so so*}", "total", json_from_scaled(total, scale), "allocated",
                     json_from_scaled(sched_allocated(sched, node, resource), scale), "outside",
                     resource == RESOURCE_MEM ? json_integer(sched_outside_memory(sched, node))
                                              : NULL);
}

static json_t *resource_json(const struct sched *sched, size_t resource)
{
    return amount_json(sched, -1, resource, machine_total(sched_machine(sched), resource));
}

static json_t *span_json(int64_t ms)
{
    return ms ? json_from_scaled(ms, SECOND_MS) : json_null();
}

static json_t *partitions_json(const struct daemon *daemon)
{
    const struct machine *machine = sched_machine(daemon_sched(daemon));
    json_t *partitions = json_array();
    for (size_t i = 0; i < machine->n_nodes && machine->nodes[i].name; i++) {
        const struct node *node = &machine->nodes[i];
        json_t *cards = json_array();
        for (size_t card = 0; card < node->n_cards; card++)
            json_array_append_new(cards,
                                  json_integer(machine->cards[node->first_card + card].index));
        json_array_append_new(
            partitions,
            json_pack("{so so so so so so sb}", "name", json_from_text(node->name),
                      "max_time_seconds", span_json(node->max_time_ms), "members",
                      json_from_strv(&node->members), "cpus",
                      amount_json(daemon_sched(daemon), (ssize_t)i, RESOURCE_CPU, node->cpu_milli),
                      "mem", amount_json(daemon_sched(daemon), (ssize_t)i, RESOURCE_MEM, node->mem),
                      "gpus", cards, "drained", is_drained(daemon, DRAIN_PARTITION, node->name)));
    }
    return partitions;
}

static json_t *counted_json(const struct sched *sched)
{
    const struct machine *machine = sched_machine(sched);
    json_t *json = json_object();
    for (size_t i = 0; i < machine->n_counted; i++)
        json_object_set_new(json, machine->counted[i].name,
                            resource_json(sched, RESOURCE_FIRST_COUNTED + i));
    return json;
}

struct holders {
    const struct daemon *daemon;
    json_t *jobs;
    int64_t fraction;
};

static void add_holder(void *argument, int64_t id, int64_t fraction)
{
    struct holders *holders = argument;
    AUTO(job_record_free) struct job_record job;
    store_load_job(daemon_store(holders->daemon), id, JOB_FULL, &job);
    const struct spec *spec = offers_spec(holders->daemon, id) ?: &job.spec;
    json_array_append_new(holders->jobs, json_pack("{sI so so so}", "id", (json_int_t)id, "name",
                                                   json_from_text(spec->name), "user",
                                                   json_from_text(job.submitter.user), "share",
                                                   json_from_scaled(fraction, WHOLE_CARD)));
    holders->fraction += fraction;
}

static json_t *cards_json(const struct daemon *daemon)
{
    const struct machine *machine = sched_machine(daemon_sched(daemon));
    json_t *cards = json_array();
    for (size_t i = 0; i < machine->n_cards; i++) {
        struct holders holders = { daemon, json_array(), 0 };
        sched_card_holders(daemon_sched(daemon), i, add_holder, &holders);
        json_t *card = card_to_json(&machine->cards[i]);
        json_object_set_new(card, "allocated", json_from_scaled(holders.fraction, WHOLE_CARD));
        json_object_set_new(card, "drained",
                            json_boolean(is_drained(daemon, DRAIN_CARD, machine->cards[i].uuid)));
        json_object_set_new(
            card, "shares",
            json_from_text(enforcer_share_level(daemon_enforcer(daemon), &machine->cards[i])));
        json_object_set_new(card, "jobs", holders.jobs);
        json_object_set_new(card, "desktop_mem",
                            json_from_figure(occupancy_mem(&gpus_of(daemon)->cards[i].occupancy,
                                                           OCCUPANT_DESKTOP)));
        gpus_describe(gpus_of(daemon), i, card);
        json_array_append_new(cards, card);
    }
    return cards;
}

static json_t *counts_json(const struct sched *sched)
{
    return json_pack("{sI sI sI sI}", "running", (json_int_t)sched_count(sched, JOB_RUNNING),
                     "paused", (json_int_t)sched_count(sched, JOB_PAUSED), "pending",
                     (json_int_t)sched_count(sched, JOB_PENDING), "held",
                     (json_int_t)sched_count(sched, JOB_HELD));
}

static void add_card_notes(const struct daemon *daemon, json_t *notes)
{
    const struct machine *machine = sched_machine(daemon_sched(daemon));
    for (size_t i = 0; i < machine->n_cards; i++) {
        const struct card *card = &machine->cards[i];
        const struct drain *drain = drains_find(daemon_drains(daemon), DRAIN_CARD, card->uuid);
        const char *reset =
            card->vendor == VENDOR_AMD ? "amd-smi reset --gpureset" : "nvidia-smi --gpu-reset";
        AUTO_FREE char *note = drain && drain->reason
                                   ? xasprintf("%s. It is drained; after `%s` "
                                               "or a reboot, run `tessel resume --gpu %d`",
                                               drain->reason, reset, card->index)
                                   : xstrdup(gpus_problem(gpus_of(daemon), i));
        if (note)
            json_array_append_new(notes, json_from_text(note));
    }
}

static json_t *notes_json(const struct daemon *daemon)
{
    const char *gpu_problem = sched_machine(daemon_sched(daemon))->gpu_problem;
    json_t *notes = json_array();
    if (daemon_outage(daemon))
        json_array_append_new(notes, json_from_text(daemon_outage(daemon)->text));
    int64_t held = store_count_held_for_restore(daemon_store(daemon));
    if (held)
        json_array_append_new(notes, json_sprintf(RESTORED_NOTE
                                                  ", so %lld job%s held that may have run since; "
                                                  "see `tessel why --state held`",
                                                  (long long)held, held == 1 ? " is" : "s are"));
    if (gpu_problem)
        json_array_append_new(notes, json_from_text(gpu_problem));
    add_card_notes(daemon, notes);
    daemon_add_notes(daemon, notes);
    drains_describe(daemon, notes);
    if (daemon_stall(daemon)) {
        AUTO_FREE char *note = xasprintf(STALL_NOTE, daemon_stall(daemon));
        json_array_append_new(notes, json_from_text(note));
    }
    if (daemon_enforcer(daemon)->logout_remedy)
        json_array_append_new(notes,
                              json_sprintf(LOGOUT_NOTE, daemon_enforcer(daemon)->logout_remedy));
    if (settings_are_stale(daemon))
        json_array_append_new(notes, json_string(STALE_CONFIG_NOTE));
    return notes;
}

/* Sets its own `drain`, or else that of what it is in. Returns that, or null. */
static json_t *add_drain(const struct daemon *daemon, json_t *part, enum drain_kind kind,
                         const char *name, json_t *outer)
{
    json_t *drain = drain_json(daemon, kind, name) ?: json_incref(outer);
    json_object_set_new(part, "drain", drain);
    return drain;
}

static const char *card_state(const json_t *card)
{
    return json_get_real(card, "allocated") > 0                   ? "allocated"
           : json_array_size(json_object_get(card, "outside"))    ? "outside"
           : json_is_object(json_object_get(card, "drain"))       ? "drained"
           : !json_is_null(json_object_get(card, "problem"))      ? "unavailable"
           : json_is_object(json_object_get(card, "booked"))      ? "booked"
           : !json_is_null(json_object_get(card, "reserved_for")) ? "reserved"
                                                                  : "free";
}

/* What a job could have of its CPUs and memory now. The machine has no more than its partitions. */
static void add_free(json_t *part)
{
    const json_t *partitions = json_object_get(part, "partitions");
    for (size_t i = 0; i < NODE_RESOURCES; i++) {
        const char *name = resource_kinds[i].name;
        json_t *amount = json_object_get(part, name);
        int64_t scale = resource_scale(i), within = json_array_size(partitions) ? 0 : INT64_MAX;
        JSON_FOREACH(partition, partitions)
            within += json_get_scaled(json_object_get(partition, name), "free", scale);
        int64_t left =
            json_get_scaled(amount, "total", scale) - json_get_scaled(amount, "allocated", scale) -
            json_get_scaled(amount, "outside", scale) - json_get_scaled(amount, "booked", scale);
        bool drained = json_is_object(json_object_get(part, "drain"));
        json_object_set_new(amount, "free",
                            json_from_scaled(drained ? 0 : MAX(MIN(left, within), 0), scale));
    }
}

static void add_states(const struct daemon *daemon, json_t *status)
{
    const struct machine *machine = sched_machine(daemon_sched(daemon));
    json_t *of_machine = add_drain(daemon, status, DRAIN_MACHINE, "", json_null());
    for (size_t i = 0; i < machine->n_nodes; i++) {
        const struct node *node = &machine->nodes[i];
        json_t *partition = json_array_get(json_object_get(status, "partitions"), i);
        json_t *of_node =
            partition ? add_drain(daemon, partition, DRAIN_PARTITION, node->name, of_machine)
                      : of_machine;
        for (size_t at = node->first_card; at < node->first_card + node->n_cards; at++) {
            json_t *card = json_array_get(json_object_get(status, "gpus"), at);
            int64_t job = sched_card_kept_for(daemon_sched(daemon), at);
            add_drain(daemon, card, DRAIN_CARD, machine->cards[at].uuid, of_node);
            json_object_set_new(card, "reserved_for", job ? json_integer(job) : json_null());
            json_object_set_new(card, "state", json_string(card_state(card)));
        }
    }
}

json_t *machine_status_json(const struct daemon *daemon)
{
    struct utsname host = { 0 };
    uname(&host);
    memory_watch_refresh(daemon);
    json_t *json = json_pack("{so so}", "host", json_from_text(host.nodename), "enforcement",
                             enforcer_to_json(daemon_enforcer(daemon)));
    for (size_t i = 0; i < RESOURCE_FIRST_COUNTED; i++)
        json_object_set_new(json, resource_kinds[i].name, resource_json(daemon_sched(daemon), i));
    json_object_set_new(json, "drained", json_boolean(is_drained(daemon, DRAIN_MACHINE, "")));
    json_object_set_new(json, "partitions", partitions_json(daemon));
    json_object_set_new(json, "gpus", cards_json(daemon));
    json_object_set_new(json, "resources", counted_json(daemon_sched(daemon)));
    json_object_set_new(json, "counts", counts_json(daemon_sched(daemon)));
    const struct config *config = daemon_config(daemon);
    json_object_set_new(json, "limits",
                        json_pack("{so so so}", "time_seconds",
                                  span_json(config->limits.max_time_ms), "default_time_seconds",
                                  span_json(config->defaults.time_ms), "kill_after_seconds",
                                  json_from_scaled(config->kill_after_ms, SECOND_MS)));
    json_object_set_new(json, "notes", notes_json(daemon));
    bookings_add_to_status(daemon, json);
    add_states(daemon, json);
    JSON_FOREACH(partition, json_object_get(json, "partitions"))
        add_free(partition);
    add_free(json);
    return json;
}

static int request_status(const struct request *request, json_t **ret, struct error *err)
{
    const struct daemon *daemon = request->daemon;
    int64_t limit = JOBS_DEFAULT;
    if (json_read_int(request->params, "limit", 0, JOBS_MAX, &limit, err) < 0)
        return error_result(err);
    AUTO(ids_free) struct ids running = { 0 };
    AUTO(ids_free) struct ids waiting = { 0 };
    select_running(daemon, (size_t)limit, &running);
    select_waiting(daemon, (size_t)limit, &waiting);
    enum job_view view = json_get_bool(request->params, "rows") ? VIEW_ROW : VIEW_FULL;
    *ret = machine_status_json(daemon);
    json_object_set_new(*ret, "running", jobs_json(daemon, request->caller, &running, view));
    json_object_set_new(*ret, "waiting", jobs_json(daemon, request->caller, &waiting, view));
    return 0;
}

const struct service status_service = {
    .name = "status",
    .operations =
        OPERATIONS({ "status", request_status, .params = { "limit", "rows" }, .in_outage = true }),
};
