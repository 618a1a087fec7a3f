#include <sys/utsname.h>

#include "daemon/job_json.h"
#include "daemon/requests.h"

enum { JOBS_DEFAULT = 10, JOBS_MAX = 1000 };

static json_t *resource_json(const struct sched *sched, size_t resource)
{
    int64_t scale = resource == RESOURCE_CPU ? 1000 : 1;
    return json_pack("{so so}", "total",
                     json_from_scaled(machine_total(sched_machine(sched), resource), scale),
                     "allocated", json_from_scaled(sched_allocated(sched, resource), scale));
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
    struct store *store;
    json_t *jobs;
    int64_t fraction;
};

static void add_holder(void *argument, int64_t id, int64_t fraction)
{
    struct holders *holders = argument;
    AUTO(job_record_free) struct job_record job;
    store_load_job(holders->store, id, JOB_FULL, &job);
    json_array_append_new(holders->jobs, json_pack("{sI so so}", "id", (json_int_t)id, "name",
                                                   json_from_text(job.spec.name), "share",
                                                   json_from_scaled(fraction, WHOLE_CARD)));
    holders->fraction += fraction;
}

static json_t *cards_json(const struct daemon *daemon)
{
    const struct machine *machine = sched_machine(daemon->sched);
    json_t *cards = json_array();
    for (size_t i = 0; i < machine->n_cards; i++) {
        struct holders holders = { daemon->store, json_array(), 0 };
        sched_card_holders(daemon->sched, i, add_holder, &holders);
        json_t *card = card_to_json(&machine->cards[i]);
        json_object_set_new(card, "allocated", json_from_scaled(holders.fraction, WHOLE_CARD));
        json_object_set_new(card, "jobs", holders.jobs);
        json_array_append_new(cards, card);
    }
    return cards;
}

static json_t *counts_json(const struct sched *sched)
{
    return json_pack("{sI sI sI}", "running", (json_int_t)sched_count(sched, JOB_RUNNING),
                     "pending", (json_int_t)sched_count(sched, JOB_PENDING), "held",
                     (json_int_t)sched_count(sched, JOB_HELD));
}

static json_t *notes_json(const struct daemon *daemon)
{
    const char *gpu_problem = sched_machine(daemon->sched)->gpu_problem;
    json_t *notes = json_array();
    if (gpu_problem)
        json_array_append_new(notes, json_from_text(gpu_problem));
    if (daemon->stall.active) {
        AUTO_FREE char *note = xasprintf(STALL_NOTE, daemon->stall.trouble);
        json_array_append_new(notes, json_from_text(note));
    }
    if (daemon_config_is_stale(daemon))
        json_array_append_new(notes, json_string(STALE_CONFIG_NOTE));
    return notes;
}

int request_status(const struct request *request, json_t **ret, struct error *err)
{
    const struct daemon *daemon = request->daemon;
    int64_t limit = JOBS_DEFAULT;
    if (json_read_int(request->params, "limit", 0, JOBS_MAX, &limit, err) < 0)
        return error_result(err);
    AUTO(ids_free) struct ids running = { 0 };
    AUTO(ids_free) struct ids waiting = { 0 };
    select_running(daemon, (size_t)limit, &running);
    select_waiting(daemon, (size_t)limit, &waiting);
    struct utsname host = { 0 };
    uname(&host);

    json_t *json = json_pack("{so s{ss ss ss ss}}", "host", json_from_text(host.nodename),
                             "enforcement", "level", "advisory", "cpus", "affinity", "mem",
                             "sampling", "gpus", "environment");
    json_object_set_new(json, "cpus", resource_json(daemon->sched, RESOURCE_CPU));
    json_object_set_new(json, "mem", resource_json(daemon->sched, RESOURCE_MEM));
    json_object_set_new(json, "gpus", cards_json(daemon));
    json_object_set_new(json, "resources", counted_json(daemon->sched));
    json_object_set_new(json, "counts", counts_json(daemon->sched));
    json_object_set_new(json, "running", jobs_json(daemon, &running, false));
    json_object_set_new(json, "waiting", jobs_json(daemon, &waiting, false));
    json_object_set_new(json, "notes", notes_json(daemon));
    *ret = json;
    return 0;
}
