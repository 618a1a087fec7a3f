/* Each project's recent use of the machine. */
#include <math.h>

#include "sched/quota/outside.h"
#include "sched/quota/private.h"

#define RECENT_FADE_MS (7 * DAY_MS)

struct project *recent_find_project(struct sched *sched, const char *name)
{
    name = name ?: DEFAULT_PROJECT;
    struct project *project = map_find(&own(sched)->projects, name, strlen(name));
    if (!project) {
        project = xcalloc(1, sizeof *project);
        project->name = xstrdup(name);
        map_add(&own(sched)->projects, project, project->name, strlen(name));
    }
    return project;
}

void recent_recall(struct sched *sched, const char *name, const struct memo *memo)
{
    struct project *project = recent_find_project(sched, name);
    project->at = memo->at;
    for (size_t kind = 0; kind < RECENT_KINDS; kind++)
        project->parts[kind] = json_number_value(json_array_get(memo->value, kind));
    own(sched)->recent_at = NEVER;
}

/* The weight of use that was this long ago. */
static double unfaded(int64_t ms)
{
    return exp(-(double)MAX(ms, 0) / RECENT_FADE_MS);
}

static void add_run(const struct sched *sched, const struct run *run, int64_t until, double *parts)
{
    const size_t dimensions[RECENT_KINDS] = { RESOURCE_CPU, RESOURCE_MEM, sched->n_resources };
    int64_t amounts[DIMENSIONS_MAX];
    quota_size_run(sched, run, amounts);
    double weight = 1 - unfaded(attempt_run_ms(run->started_at, run->interruption, until));
    for (size_t kind = 0; kind < RECENT_KINDS; kind++)
        parts[kind] += weight * (double)amounts[dimensions[kind]] /
                       (double)MAX(sched->quota->totals[dimensions[kind]], 1);
}

static void add_outside(const struct sched *sched, const struct outside_stretch *use, int64_t until,
                        double *parts)
{
    int64_t ended_at = use->going_on ? until : use->ended_at;
    double weight = unfaded(until - ended_at) - unfaded(until - use->started_at);
    parts[RECENT_CARDS] +=
        weight * (double)use->fraction / (double)MAX(sched->quota->totals[sched->n_resources], 1);
}

/* Adds `parts` as of now, and remembers the sum. */
static void note(struct sched *sched, struct project *use, const double *parts)
{
    if (!sched->machine->quotas.declared)
        return;
    for (size_t kind = 0; kind < RECENT_KINDS; kind++)
        use->parts[kind] = use->parts[kind] * unfaded(sched->now - use->at) + parts[kind];
    use->at = sched->now;
    own(sched)->recent_at = NEVER;
    AUTO_FREE char *key = xasprintf("project:%s", use->name);
    remember(sched, key, use->at,
             json_pack("[f f f]", use->parts[RECENT_CPU], use->parts[RECENT_MEM],
                       use->parts[RECENT_CARDS]));
}

void recent_note_end(struct sched *sched, const struct run *run, int64_t ended_at)
{
    double parts[RECENT_KINDS] = { 0 };
    add_run(sched, run, ended_at, parts);
    note(sched, run->job->group->project, parts);
}

void recent_note_outside(struct sched *sched, const struct outside_stretch *use)
{
    double parts[RECENT_KINDS] = { 0 };
    add_outside(sched, use, sched->now, parts);
    note(sched, recent_find_project(sched, use->project), parts);
}

void recent_refresh(struct sched *sched)
{
    int64_t tick = last_tick(sched);
    if (own(sched)->recent_at == tick)
        return;
    size_t count = sched->machine->quotas.n_nodes;
    for (size_t i = 0; i < count; i++)
        memset(own(sched)->branches[i].recent, 0, sizeof own(sched)->branches[i].recent);
    MAP_FOREACH(struct project, project, &own(sched)->projects) {
        double *parts = quota_branch_of(sched, project->name)->recent;
        for (size_t kind = 0; kind < RECENT_KINDS; kind++)
            parts[kind] += project->parts[kind] * unfaded(tick - project->at);
    }
    for (const struct run *run = sched->place->runs; run; run = run->next)
        add_run(sched, run, tick, run->job->group->branch->recent);
    for (size_t i = 0; i < sched->outside.count; i++) {
        const struct outside_stretch *use = &sched->outside.items[i];
        add_outside(sched, use, tick, quota_branch_of(sched, use->project)->recent);
    }
    for (const struct branch *it = own(sched)->branches + count - 1; it->parent; it--)
        for (size_t kind = 0; kind < RECENT_KINDS; kind++)
            it->parent->recent[kind] += it->recent[kind];
    own(sched)->recent_at = tick;
    own(sched)->shares_stale = true;
}
