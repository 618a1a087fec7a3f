#include "sched/verdict.h"

#include "sched/claim.h"
#include "sched/heap.h"
#include "sched/jobs.h"
#include "sched/pass.h"
#include "sched/reclaim.h"
#include "sched/reserve.h"

void verdict_forget(struct sched *sched)
{
    MAP_FOREACH(struct note, note, &sched->notes) {
        map_remove(&sched->notes, note);
        free(note->reason);
        free(note);
    }
    free(TAKE(sched->policy_error));
    sched->fall_back = false;
}

static void follow(struct sched *sched, const struct pick *pick)
{
    struct job *job = jobs_find(sched, pick->id);
    if (!job || !job->group->queued || !heap_has(&job->group->ready, job) ||
        map_find_id(&sched->notes, pick->id))
        return;
    if (pick->picked && (pass_try_start(sched, job) || reclaim_for_pick(sched, job))) {
        claim_settle(sched);
        return;
    }
    struct note *note = xmalloc(sizeof *note);
    *note =
        (struct note){ .id = pick->id, .picked = pick->picked, .reason = xstrdup(pick->reason) };
    map_add(&sched->notes, note, &note->id, sizeof note->id);
    if (pick->picked && !job->group->standing.idle &&
        sched->now - job->ready_since >= sched->settings.timing.patience_ms)
        reserve_for(sched, job);
}

void verdict_apply(struct sched *sched, const struct verdict *verdict)
{
    if (!sched->settings.picks_needed)
        return;
    verdict_forget(sched);
    sched->policy_error = xstrdup(verdict->error);
    sched->fall_back = verdict->error && verdict->fall_back;
    if (sched->fall_back)
        return;
    reserve_clear(sched);
    for (size_t i = 0; i < verdict->count; i++)
        follow(sched, &verdict->picks[i]);
    reserve_finish(sched);
}

static void visit_oldest(struct group *group, size_t count, sched_visit_fn *visit, void *context)
{
    AUTO_FREE struct job **oldest = xcalloc(count, sizeof *oldest);
    for (size_t i = 0; i < count; i++) {
        oldest[i] = group->ready.jobs[0];
        heap_remove(&group->ready, oldest[i]);
    }
    for (size_t i = 0; i < count; i++)
        heap_add(&group->ready, oldest[i]);
    for (size_t i = 0; i < count; i++)
        visit(context, oldest[i]->id, &group->needs, oldest[i]->submitted_at);
}

static int compare_sizes(const void *left, const void *right)
{
    const struct group *a = *(struct group *const *)left, *b = *(struct group *const *)right;
    if (a->ready.count != b->ready.count)
        return a->ready.count < b->ready.count ? -1 : 1;
    return (a->rank.id > b->rank.id) - (a->rank.id < b->rank.id);
}

void sched_each_candidate(struct sched *sched, size_t limit, sched_visit_fn *visit, void *context)
{
    AUTO_FREE struct group **groups = NULL;
    size_t count = 0;
    MAP_FOREACH(struct group, group, &sched->groups)
        if (group->queued)
            APPEND(groups, count) = group;
    if (count > limit) {
        for (size_t i = 0; i < limit; i++)
            visit_oldest(groups[sched->window_turn++ % count], 1, visit, context);
        return;
    }
    /* Equal parts, with what small groups leave over going to the larger. */
    if (count > 1)
        qsort(groups, count, sizeof *groups, compare_sizes);
    for (size_t i = 0; i < count; i++) {
        size_t part = MIN(groups[i]->ready.count, limit / (count - i));
        visit_oldest(groups[i], part, visit, context);
        limit -= part;
    }
}
