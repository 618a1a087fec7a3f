#include "sched/explain/partition_rules.h"

#include "sched/explain/explain.h"

struct lane partition_rules_lifted(const struct lane *lane)
{
    struct lane view = *lane;
    view.barred = NULL;
    return view;
}

static int refuse_stranger(const struct node *node, bool named, struct error *err)
{
    if (named)
        return error_set(err, ERANGE,
                         "the job's owner is not a member of the partition %s "
                         "(partitions.%s.members); ask an administrator, or name another",
                         node->name, node->name);
    return error_set(err, ERANGE,
                     "the job fits only where its owner is not a member, as in the partition %s "
                     "(partitions.%s.members); ask for less, or ask an administrator",
                     node->name, node->name);
}

static int refuse_time(const struct node *node, const struct needs *needs, struct error *err)
{
    AUTO_FREE char *asked = needs->time_ms
                                ? xasprintf("asks for %s", format_span_exact(needs->time_ms).text)
                                : xstrdup("has no time limit");
    return error_set(err, ERANGE,
                     "the job %s, but a job may run for %s in the partition %s "
                     "(partitions.%s.max_time)%s; %s -t",
                     asked, format_span_exact(node->max_time_ms).text, node->name, node->name,
                     needs->partition ? "" : ", and no other that it could use allows more",
                     needs->time_ms ? "lower" : "give it one with");
}

int partition_rules_refuse(const struct sched *sched, const struct group *group, struct error *err)
{
    if (fit_anywhere(sched, &sched->place->idle, group))
        return 0;
    struct lane lane = partition_rules_lifted(group->lane);
    struct group unbarred = *group;
    unbarred.lane = &lane;
    const struct node *closed = NULL, *longest = NULL;
    bool named = group->needs.partition;
    for (size_t at = lane.first_node; at < lane.end_node; at++) {
        const struct node *node = &sched->machine->nodes[at];
        if (!named && !fit_on_node(sched, &sched->place->idle, &unbarred, at))
            continue;
        if (!node_admits(node, &group->user->standing, named))
            closed = closed ?: node;
        else if (!longest || node->max_time_ms > longest->max_time_ms)
            longest = node;
    }
    return longest  ? refuse_time(longest, &group->needs, err)
           : closed ? refuse_stranger(closed, named, err)
                    : 0;
}
