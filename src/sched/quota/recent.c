/* Each project's recent use of the machine. */
#include <math.h>

#include "sched/quota/private.h"

#define REFRESH_MS MINUTE_MS

struct project *recent_find_project(struct sched *sched, const char *name)
{
    name = name ?: DEFAULT_PROJECT;
    struct project *project = map_find(&own(sched)->projects, name, strlen(name));
    if (!project) {
        project = xcalloc(1, sizeof *project);
        project->ended.project = project->name = xstrdup(name);
        map_add(&own(sched)->projects, project, project->name, strlen(name));
    }
    return project;
}

void recent_restore(struct sched *sched, const struct recent_use *use)
{
    struct project *project = recent_find_project(sched, use->project);
    project->ended = *use;
    project->ended.project = project->name;
    own(sched)->recent_at = NEVER;
}

/* The weight of use that was this long ago. */
static double unfaded(int64_t ms)
{
    return exp(-(double)MAX(ms, 0) / RECENT_FADE_MS);
}

static void add_run(const struct sched *sched, const struct run *run, double *parts)
{
    const size_t dimensions[RECENT_KINDS] = { RESOURCE_CPU, RESOURCE_MEM, sched->n_resources };
    int64_t amounts[DIMENSIONS_MAX];
    quota_size_run(sched, run, amounts);
    double weight = 1 - unfaded(attempt_run_ms(run->started_at, run->interruption, sched->now));
    for (size_t kind = 0; kind < RECENT_KINDS; kind++)
        parts[kind] += weight * (double)amounts[dimensions[kind]] /
                       (double)MAX(sched->quota->totals[dimensions[kind]], 1);
}

void recent_note_end(struct sched *sched, const struct run *run)
{
    if (!sched->machine->quotas.declared)
        return;
    struct recent_use *use = &run->job->group->project->ended;
    for (size_t kind = 0; kind < RECENT_KINDS; kind++)
        use->parts[kind] *= unfaded(sched->now - use->at);
    use->at = sched->now;
    add_run(sched, run, use->parts);
    emit(sched, (struct action){ ACTION_HISTORY, run->job->id, .recent = use });
}

void recent_refresh(struct sched *sched)
{
    if (sched->now >= own(sched)->recent_at && sched->now - own(sched)->recent_at < REFRESH_MS)
        return;
    size_t count = sched->machine->quotas.n_nodes;
    for (size_t i = 0; i < count; i++)
        memset(own(sched)->branches[i].recent, 0, sizeof own(sched)->branches[i].recent);
    MAP_FOREACH(struct project, project, &own(sched)->projects) {
        double *parts = quota_branch_of(sched, project->name)->recent;
        for (size_t kind = 0; kind < RECENT_KINDS; kind++)
            parts[kind] += project->ended.parts[kind] * unfaded(sched->now - project->ended.at);
    }
    for (const struct run *run = sched->place->runs; run; run = run->next)
        add_run(sched, run, run->job->group->branch->recent);
    for (const struct branch *it = own(sched)->branches + count - 1; it->parent; it--)
        for (size_t kind = 0; kind < RECENT_KINDS; kind++)
            it->parent->recent[kind] += it->recent[kind];
    own(sched)->recent_at = sched->now;
    own(sched)->shares_stale = true;
}
