#include "daemon/requests/requests.h"

#include "daemon/core/projects.h"

/* One light run may have been a trial. */
enum { SUCCESSES_BEFORE_ADVICE = 3 };

/* A job that gives no time limit is not sized into a partition that would impose one. */
static bool is_roomier(const struct node *node, const struct node *other, const struct needs *needs)
{
    bool allows = node_allows_time(node, needs->time_ms);
    return allows != node_allows_time(other, needs->time_ms) ? allows : node->mem > other->mem;
}

/* By memory, of those that have enough cards and would take the job. */
static const struct node *largest_node(const struct request *request, const struct needs *needs)
{
    const struct machine *machine = sched_machine(daemon_sched(request->daemon));
    const struct user_standing *owner = account_standing(request->daemon, request->caller.uid);
    const struct node *largest = NULL;
    int64_t cards = MAX(needs->gpus, needs_share(needs) || card_filter_is_set(&needs->filter));
    ssize_t named = needs->partition ? machine_find_node(machine, needs->partition) : -1;
    for (const struct node *it = machine->nodes; it != machine->nodes + machine->n_nodes; it++)
        if ((int64_t)it->n_cards >= cards && node_admits(it, owner, false) &&
            (!needs->time_ms || node_allows_time(it, needs->time_ms)) &&
            (!largest || is_roomier(it, largest, needs)))
            largest = it;
    return named >= 0 ? &machine->nodes[named] : largest ?: machine->nodes;
}

/* The most CPU or memory that the job could be granted. */
static int64_t ceiling(const struct request *request, const struct spec *spec, size_t resource)
{
    const struct daemon *daemon = request->daemon;
    const struct machine *machine = sched_machine(daemon_sched(daemon));
    int64_t limit = account_limits(daemon, request->caller.uid).resources[resource] ?: UNBOUNDED;
    const struct node *node = largest_node(request, &spec->needs);
    int64_t most = resource == RESOURCE_CPU
                       ? MIN(MIN(node->cpu_milli, limit), spec->needs.cpu_limit_milli ?: UNBOUNDED)
                       : MIN(MIN(node->mem, limit), spec->needs.mem_limit ?: UNBOUNDED);
    bool firm = needs_forbid_preemption(&spec->needs, spec->attached);
    for (const struct quota_node *it = projects_find(daemon, spec->needs.project);
         it != machine->quotas.nodes; it = &machine->quotas.nodes[it->parent])
        most = MIN(most, MIN(it->limit[resource], firm ? it->quota[resource] : UNBOUNDED));
    return most;
}

/* With no history: as large a part of the memory as it has of the CPUs or the cards. */
static int64_t first_guess(const struct request *request, const struct needs *needs)
{
    const struct node *node = largest_node(request, needs);
    double cpus = (double)MAX(needs->cpu_milli, 1000) / (double)node->cpu_milli;
    double cards = needs_share(needs)
                       ? 0
                       : (double)MAX(needs->gpus, card_filter_is_set(&needs->filter)) /
                             (double)MAX(node->n_cards, 1);
    int64_t part = (int64_t)((double)node->mem * MIN(MAX(cpus, cards), 1));
    return MAX(daemon_config(request->daemon)->defaults.mem, part / MIB * MIB);
}

void sizing_choose(const struct request *request, struct spec *spec, struct strv *out)
{
    const struct daemon *daemon = request->daemon;
    struct needs *needs = &spec->needs;
    struct habit habit = store_load_habit(daemon_store(daemon), spec, request->caller.uid);
    struct advice advice = advice_from(&habit);
    AUTO_STRBUF struct strbuf chosen = { 0 };
    if (!needs->cpu_milli &&
        (needs->cpu_milli =
             MIN(advice.cpu_milli, ceiling(request, spec, RESOURCE_CPU) / 1000 * 1000)))
        strbuf_printf(&chosen, " -c %s", format_milli(needs->cpu_milli).text);
    if (!needs->mem && (needs->mem = MIN(advice.mem ?: first_guess(request, needs),
                                         ceiling(request, spec, RESOURCE_MEM)))) {
        needs->auto_mem = !needs->mem_limit;
        strbuf_printf(&chosen, " -m %s", format_size_exact(needs->mem).text);
    }
    if (chosen.length && habit.count)
        strv_add_owned(out, xasprintf("--auto chose%s, from %zu past run%s", chosen.data,
                                      habit.count, plural((int64_t)habit.count)));
    else if (chosen.length)
        strv_add_owned(out, xasprintf("--auto knows no past run of this command, and starts with%s",
                                      chosen.data));
}

void sizing_advise(const struct request *request, const struct spec *spec, struct strv *out)
{
    if (spec->needs.cpu_milli <= 1000 && !spec->needs.mem_limit)
        return;
    struct habit habit = store_load_habit(daemon_store(request->daemon), spec, request->caller.uid);
    AUTO_FREE char *text = advice_text(advice_from(&habit), &spec->needs, true);
    if (text && habit_successes(&habit) >= SUCCESSES_BEFORE_ADVICE)
        strv_add_owned(out, xasprintf("past runs of this command %s, or --auto", text));
}
