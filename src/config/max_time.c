#include "config/max_time.h"

static struct max_time of_owner(const struct config *config, const struct machine *machine,
                                const struct user_standing *owner)
{
    struct max_time rule = {
        machine_user_limits(machine, owner, config_usual_limits(config, machine)).max_time_ms, ""
    };
    if (!rule.ms)
        return rule;
    struct limit_source source = machine_limit_source(machine, owner, USER_LIMIT(max_time_ms));
    snprintf(rule.text, sizeof rule.text, "a job%s%s may run for %s (%s.max_time)",
             source.named ? " of " : "", source.named ? source.who : "",
             format_span_exact(rule.ms).text, source.named ? source.place : "limits");
    return rule;
}

static void tighten(struct max_time *rule, int64_t ms, const char *kind, const char *name)
{
    if (!ms || (rule->ms && rule->ms <= ms))
        return;
    rule->ms = ms;
    snprintf(rule->text, sizeof rule->text, "a job may run for %s in the %s %s (%ss.%s.max_time)",
             format_span_exact(ms).text, kind, name, kind, name);
}

struct max_time max_time_find(const struct config *config, const struct machine *machine,
                              const struct user_standing *owner, const char *project,
                              const char *partition)
{
    struct max_time rule = of_owner(config, machine, owner);
    const struct quota_node *nodes = machine->quotas.nodes;
    for (size_t at = quotas_charge_to(&machine->quotas, project); at; at = nodes[at].parent)
        tighten(&rule, nodes[at].max_time_ms, nodes[at].is_project ? "project" : "department",
                nodes[at].name);
    ssize_t node = partition ? machine_find_node(machine, partition) : -1;
    if (node >= 0)
        tighten(&rule, machine->nodes[node].max_time_ms, "partition", machine->nodes[node].name);
    return rule;
}
