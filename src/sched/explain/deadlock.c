/* Jobs that wait for other jobs while they hold what those need.
 *
 * Every running job is taken to end, but for the waiters. A waiter is freed if all that it awaits
 * could run beside the waiters that are left. Those that are never freed are deadlocked. */
#include <inttypes.h>

#include "sched/queue/batch.h"
#include "sched/queue/outside.h"

enum { HOLDERS_NAMED = 8, DEPENDENCIES_FOLLOWED = 1000 };

/* Why a waiter cannot go on: `job` is a waiter, or lacks room. */
struct obstacle {
    const struct job *awaited, *job;
};

struct search {
    struct sched *sched;
    struct ledger ledger; /* of the runs that are `stuck`, which alone are charged meanwhile */
    int steps;            /* left for dependencies, which may be many and form diamonds */
};

static void set_stuck(struct search *search, struct run *run, bool stuck)
{
    run->stuck = stuck;
    struct run settled = *run; /* as it will be, if it waits for long */
    settled.settled = true;
    ledger_book(search->sched, &search->ledger, &settled, stuck ? +1 : -1);
    queue_charge_owners(search->sched, run, stuck ? +1 : -1);
}

static bool lacks_room(const struct search *search, const struct job *job)
{
    const struct group *group = job->group;
    if (job->state != JOB_PENDING || job->claim || !group->can_run || job->backoff_until ||
        job->begin_at)
        return false;                    /* it waits for something else */
    if (room_exempts_until(group->room)) /* whose booking will end */
        return !fit_anywhere(search->sched, &search->ledger, group);
    struct ledger view =
        ledger_capped(&search->ledger, quota_caps(search->sched, group->lane, TIER_BORROWING));
    return !fit_anywhere(search->sched, &view, group) || !limit_allows_alone(search->sched, group);
}

static const struct job *find_obstacle(struct search *search, int64_t id);

static const struct job *find_among(struct search *search, const struct wait *wait)
{
    const struct job *job, *found = NULL;
    struct awaited_cursor cursor = { .dependency = wait ? wait->dependencies : NULL };
    while (!found && (job = depend_next(search->sched, &cursor)) && search->steps-- > 0)
        found = find_obstacle(search, job->id);
    return found;
}

/* Where one condition is enough, each must have an obstacle. */
static const struct job *find_in_conditions(struct search *search, const struct batch *batch)
{
    const struct job *found = NULL;
    for (const struct term *it = batch->terms; it != batch->terms + batch->n_terms; it++) {
        if (!it->open)
            continue;
        found = find_among(search, &it->wait);
        if (batch->any_term == !found)
            break;
    }
    return found;
}

/* The job itself or one that it is to follow, if that cannot end; else NULL. */
static const struct job *find_obstacle(struct search *search, int64_t id)
{
    const struct job *job = jobs_find(search->sched, id);
    if (!job || job->run)
        return job && job->run->stuck ? job : NULL;
    if (lacks_room(search, job))
        return job;
    if (!job->batch)
        return NULL;
    const struct job *namesake =
        namesakes_hold_back(job) ? namesakes_find_awaited(search->sched, job) : NULL;
    const struct job *found =
        namesake && search->steps-- > 0 ? find_obstacle(search, namesake->id) : NULL;
    return found ?: find_among(search, &job->batch->wait) ?: find_among(search, job->wait) ?: find_in_conditions(search, job->batch);
}

static struct obstacle examine(struct search *search, const struct waiter *waiter)
{
    search->steps = DEPENDENCIES_FOLLOWED;
    for (size_t i = 0; i < waiter->n_awaited; i++) {
        const struct job *job = find_obstacle(search, waiter->awaited[i]);
        if (job)
            return (struct obstacle){ jobs_find(search->sched, waiter->awaited[i]), job };
    }
    return (struct obstacle){ 0 };
}

static struct run *run_of(const struct sched *sched, int64_t id)
{
    const struct job *job = jobs_find(sched, id);
    return job && job->run && !run_is_leaving(job->run) ? job->run : NULL;
}

/* A job with several waits may have more to do when one ends, so that frees it. */
static void free_waiters(struct search *search, const struct waiter *waiters, size_t count,
                         struct obstacle *ret)
{
    for (bool freed = true; freed;) {
        freed = false;
        for (size_t i = 0; i < count; i++) {
            struct run *run = run_of(search->sched, waiters[i].job);
            ret[i] = run && run->stuck ? examine(search, &waiters[i]) : (struct obstacle){ 0 };
            if (run && run->stuck && !ret[i].job) {
                set_stuck(search, run, false);
                freed = true;
            }
        }
    }
}

/* From any deadlocked waiter, on to one that is in a cycle and not merely behind one. */
static size_t follow_to_cycle(const struct waiter *waiters, const struct obstacle *obstacles,
                              size_t count, size_t at)
{
    for (size_t hops = 0; hops < count && obstacles[at].job->run; hops++) {
        int64_t next = obstacles[at].job->id;
        for (at = count - 1; waiters[at].job != next;)
            at--;
    }
    return at;
}

static void describe(const struct sched *sched, int64_t waiter, struct obstacle obstacle,
                     struct reason *ret)
{
    AUTO_STRBUF struct strbuf text = { 0 };
    strbuf_printf(&text, "job %" PRId64 " waits for job %" PRId64, waiter, obstacle.awaited->id);
    if (obstacle.job != obstacle.awaited)
        strbuf_printf(&text, ", which is to follow job %" PRId64, obstacle.job->id);
    if (obstacle.job->run) {
        reason_set(ret, REASON_DEPENDENCY, "%s, which cannot end before this wait does", text.data);
        return;
    }
    AUTO_STRBUF struct strbuf holders = { 0 };
    int64_t count = 0;
    for (const struct run *run = sched->place->runs; run; run = run->next) {
        if (run->stuck && ++count <= HOLDERS_NAMED)
            strbuf_printf(&holders, "%s%" PRId64, count > 1 ? ", " : "", run->job->id);
    }
    strbuf_puts(&text, ", which needs ");
    needs_describe(&obstacle.job->group->needs, &text);
    reason_set(ret, REASON_DEPENDENCY,
               "%s, but the room is held by job%s %s%s, waiting. Give a job that waits less, as "
               "with -c 0.01, or submit what follows with --after",
               text.data, plural(count), strbuf_text(&holders),
               count > HOLDERS_NAMED ? " and more" : "");
}

ssize_t sched_find_deadlock(struct sched *sched, const struct waiter *waiters, size_t count,
                            struct reason *ret)
{
    struct search search = { .sched = sched };
    ledger_copy(sched, &search.ledger, &sched->place->idle);
    outside_charge(sched, -1);
    for (struct run *run = sched->place->runs; run; run = run->next)
        queue_charge_owners(sched, run, -1);
    for (size_t i = 0; i < count; i++) {
        struct run *run = run_of(sched, waiters[i].job);
        if (run && !run->stuck)
            set_stuck(&search, run, true);
    }

    AUTO_FREE struct obstacle *obstacles = xcalloc(count, sizeof *obstacles);
    free_waiters(&search, waiters, count, obstacles);
    ssize_t found = (ssize_t)count - 1;
    while (found >= 0 && !obstacles[found].job)
        found--;
    if (found >= 0) {
        found = (ssize_t)follow_to_cycle(waiters, obstacles, count, (size_t)found);
        describe(sched, waiters[found].job, obstacles[found], ret);
    }

    for (struct run *run = sched->place->runs; run; run = run->next) {
        if (run->stuck)
            set_stuck(&search, run, false);
        queue_charge_owners(sched, run, +1);
    }
    outside_charge(sched, +1);
    ledger_free(&search.ledger);
    return found;
}
