/* The figures behind /metrics: the machine, the meters, and each project's present. */
#include "base/clock.h"
#include "daemon/core/meters.h"
#include "daemon/requests/requests.h"
#include "daemon/services/views/job_json.h"

struct census {
    const struct daemon *daemon;
    json_t *projects;
    int64_t now;
};

static json_t *find_project(const struct census *census, const char *project)
{
    const char *name = project ?: DEFAULT_PROJECT;
    if (!json_object_get(census->projects, name))
        json_object_set_new(census->projects, name, json_object());
    return json_object_get(census->projects, name);
}

static void add(json_t *project, const char *key, double amount)
{
    json_object_set_new(project, key, json_real(json_get_real(project, key) + amount));
}

static void add_if_measured(json_t *project, const char *key, const json_t *amount, double part)
{
    if (json_is_number(amount))
        add(project, key, json_number_value(amount) * part);
}

static void count_running(void *argument, int64_t id, const struct needs *needs, int64_t since)
{
    (void)since;
    const struct census *census = argument;
    AUTO_JSON json_t *tile = job_json(census->daemon, ONLOOKER, id, VIEW_TILE);
    if (!tile)
        return; /* a lease */
    json_t *project = find_project(census, needs->project);
    const json_t *using = json_object_get(tile, "using");
    const struct grant *grant = sched_grant(daemon_sched(census->daemon), id);
    bool paused = json_member_is(tile, "state", job_state_name(JOB_PAUSED));
    double cards = 0;
    for (size_t i = 0; i < grant->n_cards; i++)
        cards += (double)grant->cards[i].fraction / WHOLE_CARD;
    add(project, paused ? "paused" : "running", 1);
    add(project, "cpus", paused ? 0 : (double)needs->cpu_milli / 1000);
    add(project, "mem", (double)needs->mem);
    add(project, "gpus", cards);
    add_if_measured(project, "cpus_used", json_object_get(using, "cpus"), 1);
    add_if_measured(project, "mem_used", json_object_get(using, "mem"), 1);
    add_if_measured(project, "gpus_used", json_object_get(using, "gpu_util"), cards);
}

static void count_waiting(void *argument, const struct needs *needs, size_t count, int64_t since)
{
    const struct census *census = argument;
    json_t *project = find_project(census, needs->project);
    double waited = since == NEVER ? 0 : (double)(census->now - since) / SECOND_MS;
    add(project, "waiting", (double)count);
    if (waited > json_get_real(project, "longest_wait"))
        json_object_set_new(project, "longest_wait", json_real(waited));
}

static int request_metrics(const struct request *request, json_t **ret, struct error *err)
{
    (void)err;
    struct daemon *daemon = request->daemon;
    const struct quotas *quotas = &sched_machine(daemon_sched(daemon))->quotas;
    json_t *meters = meters_to_json(daemon_meters(daemon));
    struct census census = { daemon, json_object_get(meters, "projects"), clock_wall_ms() };
    find_project(&census, NULL);
    for (size_t i = 1; i < quotas->n_nodes; i++)
        if (quotas->nodes[i].is_project)
            find_project(&census, quotas->nodes[i].name);
    sched_each_running(daemon_sched(daemon), count_running, &census);
    sched_each_backlog(daemon_sched(daemon), count_waiting, &census);

    *ret = machine_status_json(daemon);
    json_object_update_new(*ret, meters);
    json_object_update_new(*ret, json_pack("{so so}", "quota", quota_tree_json(daemon), "started",
                                           json_from_scaled(daemon_started_at(daemon), SECOND_MS)));
    return 0;
}

const struct service metrics_service = {
    .name = "metrics",
    .operations = OPERATIONS(
        { "metrics", request_metrics, { NULL }, .for_onlookers = true, .in_outage = true }),
};
