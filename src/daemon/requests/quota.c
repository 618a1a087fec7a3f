/* `tessel quota`: the tree, with what each part of it holds, borrows and waits for. */
#include "base/clock.h"
#include "daemon/core/slices.h"
#include "daemon/requests/requests.h"
#include "daemon/services/budgets.h"
#include "daemon/services/outside/outside_use.h"

static json_t *amount_json(const struct machine *machine, size_t dimension, int64_t amount)
{
    return amount == UNBOUNDED ? json_null()
                               : json_from_scaled(amount, dimension_scale(machine, dimension));
}

static json_t *figures_json(const struct machine *machine, const struct quota_node *node,
                            size_t dimension, struct quota_figures figures, bool is_spent)
{
    int64_t quota = is_spent ? 0 : node->quota[dimension];
    return json_pack("{so so so so so so so}", "quota",
                     amount_json(machine, dimension, node->quota[dimension]), "limit",
                     amount_json(machine, dimension, node->limit[dimension]), "used",
                     amount_json(machine, dimension, figures.held), "outside",
                     amount_json(machine, dimension, figures.outside), "borrowed",
                     amount_json(machine, dimension, MAX(0, figures.held - quota)), "waiting",
                     amount_json(machine, dimension, figures.waiting), "fair_share",
                     amount_json(machine, dimension, figures.fair_share));
}

/* Where a dimension goes in a node, which is as the configuration has it. */
static json_t *home_of(const struct machine *machine, size_t dimension, json_t *node)
{
    size_t cards = dimension_of_cards(machine);
    return dimension > cards ? json_object_get(node, "gpu_models")
           : dimension >= RESOURCE_FIRST_COUNTED && dimension < cards
               ? json_object_get(node, "resources")
               : node;
}

static json_t *node_json(struct daemon *daemon, size_t at)
{
    const struct machine *machine = sched_machine(daemon_sched(daemon));
    const struct quota_node *node = &machine->quotas.nodes[at];
    struct quota_figures figures[DIMENSIONS_MAX];
    sched_quota_figures(daemon_sched(daemon), at, clock_wall_ms(), figures);
    AUTO_FREE char *department = quotas_department_path(&machine->quotas, at);
    json_t *budget = budget_json(daemon, at);
    json_t *json =
        json_pack("{ss ss ss? so so so s{} s{}}", "name", node->name, "kind",
                  node->is_project ? "project" : "department", "department", department, "weight",
                  json_from_scaled(node->weight_milli, 1000), "members",
                  json_from_strv(&node->members), "budget", budget, "gpu_models", "resources");
    for (size_t i = 0; i < dimension_count(machine); i++)
        if (!resource_is_machine_wide(i))
            json_object_set_new(
                home_of(machine, i, json), dimension_name(machine, i),
                figures_json(machine, node, i, figures[i], json_get_bool(budget, "exhausted")));
    return json;
}

json_t *quota_tree_json(struct daemon *daemon)
{
    const struct quotas *quotas = &sched_machine(daemon_sched(daemon))->quotas;
    json_t *nodes = json_array();
    for (size_t i = 1; quotas->declared && i < quotas->n_nodes; i++)
        json_array_append_new(nodes, node_json(daemon, i));
    return nodes;
}

static int answer_once_counted(const struct request *request, void *state, struct strbuf *result,
                               struct error *err)
{
    (void)state, (void)err;
    struct daemon *daemon = request->daemon;
    if (!budgets_refresh(daemon))
        return WORK_REMAINS;
    result_add(result,
               json_pack("{so so so}", "tree", quota_tree_json(daemon), "outside",
                         outside_use_json(daemon), "warnings",
                         json_from_strv(&sched_machine(daemon_sched(daemon))->quotas.warnings)));
    return 0;
}

static int request_quota(const struct request *request, json_t **ret, struct error *err)
{
    (void)ret, (void)err;
    static const struct sliced_work work = { answer_once_counted, .free = free };
    return request_in_slices(request, &work, NULL);
}

const struct service quota_service = {
    .name = "quota",
    .operations = OPERATIONS({ "quota", request_quota, .params = { NULL }, .in_outage = true }),
};
