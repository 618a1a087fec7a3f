/* Answers to questions about the queue. Nothing here decides anything. */
#include "base/compare.h"
#include "sched/explain/explain.h"
#include "sched/queue/batch.h"

enum { SHOWN_OF_A_GROUP = 5, NAMES_READ_MAX = 200000 };

struct in_line {
    const struct group *group;
    struct contender contender;
};

static int compare_places(const void *left, const void *right, void *sched)
{
    const struct in_line *a = left, *b = right;
    return order_before(sched, &a->contender, &b->contender) ? -1 : 1;
}

/* A job, and how many others of its name it stands for. */
struct shown {
    const struct job *job;
    size_t more;
};

static bool share_a_name(const struct job *a, const struct job *b)
{
    return a->namesakes && a->namesakes == b->namesakes;
}

/* Keeps `shown` as the oldest so far, in order of id, and with `fold` of as many names. */
static size_t consider(struct shown *shown, size_t count, const struct job *job, bool fold)
{
    size_t at = 0;
    while (at < count && !(fold && share_a_name(shown[at].job, job)))
        at++;
    count += at == count && count < SHOWN_OF_A_GROUP;
    at = MIN(at, count - 1);
    if (shown[at].job && shown[at].job->id < job->id)
        return count;
    for (; at && shown[at - 1].job->id > job->id; at--)
        shown[at] = shown[at - 1];
    shown[at].job = job;
    return count;
}

/* Returns how many it visited. The oldest are near the top of the heap, so once *budget is spent it
 * reads only that, and counts too few. */
static size_t visit_group(const struct group *group, size_t limit, size_t *budget,
                          sched_line_fn *visit, void *context)
{
    struct shown shown[SHOWN_OF_A_GROUP] = { 0 };
    struct job *const *jobs = group->ready.jobs;
    size_t count = 0, read = MIN(group->ready.count, MAX(*budget, 1U << SHOWN_OF_A_GROUP));
    bool fold = read > SHOWN_OF_A_GROUP;
    *budget -= MIN(read, *budget);
    for (size_t i = 0; i < read; i++)
        count = consider(shown, count, jobs[i], fold);
    count = MIN(count, limit);
    for (size_t i = 0; fold && i < read; i++)
        for (struct shown *it = shown; it != shown + count; it++)
            it->more += jobs[i] != it->job && share_a_name(jobs[i], it->job);
    for (const struct shown *it = shown; it != shown + count; it++)
        visit(context, it->job->id, it->more);
    return count;
}

void sched_each_in_line(struct sched *sched, size_t limit, sched_line_fn *visit, void *context)
{
    AUTO_FREE struct in_line *places = NULL;
    size_t count = 0;
    order_plan(sched);
    for (const struct lane *lane = sched->queue->waiting_lanes; lane; lane = lane->next) {
        const struct group *group = NULL;
        for (size_t i = 0; i < limit && (group = tree_next(sched, lane, group)); i++) {
            bool borrows = sched_is_over_quota(sched, group->ready.jobs[0]->id);
            if (!group->traits.offer)
                APPEND(places, count) = (struct in_line){
                    group, order_contender(group, borrows ? TIER_BORROWING : TIER_WITHIN)
                };
        }
    }
    if (count)
        qsort_r(places, count, sizeof *places, compare_places, sched);
    size_t budget = NAMES_READ_MAX;
    for (size_t i = 0; i < count && limit; i++)
        limit -= visit_group(places[i].group, limit, &budget, visit, context);
}

int64_t sched_max_running(const struct sched *sched, int64_t id)
{
    const struct job *job = jobs_find(sched, id);
    return job && job->batch ? job->batch->max_running : 0;
}

bool sched_is_first_in_group(const struct sched *sched, int64_t id)
{
    const struct job *job = jobs_find(sched, id);
    return job && job->group->ready.count && job->group->ready.jobs[0] == job;
}

bool sched_is_in_line(const struct sched *sched, int64_t id)
{
    const struct job *job = jobs_find(sched, id);
    return job && job->group->queued && heap_has(&job->group->ready, job);
}

void sched_each_reservation(const struct sched *sched, sched_visit_fn *visit, void *context)
{
    for (size_t i = 0; i < sched->calendar->n_reservations; i++) {
        const struct reservation *reservation = &sched->calendar->reservations[i];
        const struct needs *needs = sched_needs(sched, reservation->id);
        if (needs && reservation->id < FIRST_OFFER_ID)
            visit(context, reservation->id, needs, reservation->at);
    }
}

bool sched_reservation_has_card(const struct sched *sched, int64_t id, size_t card)
{
    const struct reservation *reservation = reserve_find(sched, id);
    for (size_t i = 0; reservation && i < reservation->n_holds; i++)
        if (reservation->holds[i].card == card)
            return true;
    return false;
}

/* That is not always the first job, which may have been held and released. */
static int64_t longest_ready(const struct heap *ready)
{
    int64_t since = NEVER;
    for (size_t i = 0; i < ready->count; i++)
        since = MIN(since, ready->jobs[i]->ready_since);
    return since;
}

void sched_each_backlog(const struct sched *sched, sched_backlog_fn *visit, void *context)
{
    MAP_FOREACH(struct group, group, &sched->queue->groups)
        if (!group->traits.offer && !needs_are_remote(&group->needs) &&
            group->n_jobs > group->n_running)
            visit(context, &group->needs, group->n_jobs - group->n_running,
                  longest_ready(&group->ready));
}

const struct machine *sched_machine(const struct sched *sched)
{
    return sched->machine;
}

const struct grant *sched_grant(const struct sched *sched, int64_t id)
{
    const struct job *job = jobs_find(sched, id);
    return job && job->run ? &job->run->grant : NULL;
}

bool sched_is_preparing(const struct sched *sched, int64_t id)
{
    const struct job *job = jobs_find(sched, id);
    return job && job->run && job->run->preparing;
}

const struct needs *sched_needs(const struct sched *sched, int64_t id)
{
    const struct job *job = jobs_find(sched, id);
    return job ? &job->group->needs : NULL;
}

int sched_attempt(const struct sched *sched, int64_t id)
{
    const struct job *job = jobs_find(sched, id);
    return job ? job->attempt : 0;
}

size_t sched_count_waiting(const struct sched *sched, int64_t user)
{
    const struct user *known = map_find_id(&sched->queue->users, user);
    return known ? known->n_waiting : 0;
}

size_t sched_count(const struct sched *sched, enum job_state state)
{
    return sched->queue->counts[state];
}

bool sched_has_candidates(const struct sched *sched)
{
    return sched->queue->waiting_lanes != NULL;
}

void sched_each_running(const struct sched *sched, sched_visit_fn *visit, void *context)
{
    for (const struct run *run = sched->place->runs; run; run = run->next)
        visit(context, run->job->id, &run->job->group->needs, run->started_at);
}

void sched_each_overdue(const struct sched *sched, int64_t cutoff, sched_visit_fn *visit,
                        void *context)
{
    MAP_FOREACH(struct group, group, &sched->queue->groups) {
        const struct job *first =
            group->ready.count && !group->needs.engine && !group->traits.offer && !group->room
                ? group->ready.jobs[0]
                : NULL;
        if (first && first->ready_since <= cutoff)
            visit(context, first->id, &group->needs, first->ready_since);
    }
}
