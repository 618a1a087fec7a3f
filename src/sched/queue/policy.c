/* What a policy script is shown, and what it last said. */
#include "sched/queue/private.h"

void policy_forget(struct sched *sched)
{
    MAP_FOREACH(struct note, note, &own(sched)->notes) {
        map_remove(&own(sched)->notes, note);
        free(note->reason);
        free(note);
    }
    free(TAKE(own(sched)->policy_error));
    own(sched)->fall_back = false;
}

void policy_begin(struct sched *sched, const struct verdict *verdict)
{
    policy_forget(sched);
    own(sched)->policy_error = xstrdup(verdict->error);
    own(sched)->fall_back = verdict->error && verdict->fall_back;
}

void policy_add_note(struct sched *sched, const struct pick *pick)
{
    struct note *note = xmalloc(sizeof *note);
    *note =
        (struct note){ .id = pick->id, .picked = pick->picked, .reason = xstrdup(pick->reason) };
    map_add(&own(sched)->notes, note, &note->id, sizeof note->id);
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
    MAP_FOREACH(struct group, group, &own(sched)->groups)
        if (group->queued)
            APPEND(groups, count) = group;
    if (count > limit) {
        for (size_t i = 0; i < limit; i++)
            visit_oldest(groups[own(sched)->window_start++ % count], 1, visit, context);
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
