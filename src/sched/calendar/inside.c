/* Which job of a booking that is under way starts next, and in what room. */
#include "sched/calendar/calendar.h"

/* A job that could never end within one period is let in all the same, with its limit cut. A
 * shorter one has said how long it needs, and waits rather than be killed early. */
bool inside_may_be_cut(const struct sched *sched, const struct group *group)
{
    struct period period = group->room->period;
    return !group->needs.time_ms || end_of_job(sched, group, period.from) >= period.until;
}

/* Or a booking would be a way round limits and quotas. */
bool inside_keeps_limits(const struct sched *sched, const struct group *group)
{
    int64_t until = room_exempts_until(group->room);
    return (until &&
            (inside_may_be_cut(sched, group) || sched->now + group->needs.time_ms <= until)) ||
           queue_owners_allow(sched, group);
}

static void raise_to_step(const struct room *room, const struct step *step, struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->size; i++)
        if (step->at >= room->period.until || step->kept.nodes[i] >= UNDER_MAINTENANCE)
            ledger->nodes[i] = MAX(ledger->nodes[i], step->load.nodes[i]);
}

static void confine(const struct sched *sched, const struct room *room, struct ledger *ret)
{
    AUTO(ledger_free) struct ledger others;
    int64_t limit = room->period.until == NEVER
                        ? NEVER
                        : MAX(1, room->period.until - sched->now - sched->settings.grace_ms);
    reserve_ledger(sched, sched->calendar->n_reservations, (struct run_time){ limit, NEVER },
                   TIER_BORROWING, &others);
    ledger_copy(sched, ret, &sched->place->booked);
    agenda_weigh(sched, false);
    room_confine(sched, room, &room->used, &others, ret, (int64_t *)sched->calendar->inside_caps);
}

bool inside_allows(const struct sched *sched, const struct group *group, struct ledger *ret,
                   const struct step **ret_obstacle)
{
    const struct step *steps = sched->agenda->steps, *obstacle = NULL;
    struct ledger ledger;
    AUTO(ledger_free) struct ledger next;
    confine(sched, group->room, &ledger);
    ledger_copy(sched, &next, &ledger);
    next.caps = ledger.caps;
    bool fits = group->room->active && group->can_run && fit_anywhere(sched, &ledger, group) &&
                inside_keeps_limits(sched, group);
    size_t count = agenda_steps_before(sched, end_of_job(sched, group, sched->now));
    for (size_t i = 0; fits && !obstacle && i < count; i++) {
        raise_to_step(group->room, &steps[i], &next);
        if (fit_anywhere(sched, &next, group))
            ledger_assign(&ledger, &next);
        else
            obstacle = &steps[i];
    }
    if (obstacle)
        fits = inside_may_be_cut(sched, group) && limit_before(sched, obstacle) >= SECOND_MS;
    if (ret_obstacle)
        *ret_obstacle = obstacle;
    if (fits && ret)
        *ret = ledger;
    else
        ledger_free(&ledger);
    return fits;
}

static struct job *first_job(const struct sched *sched, const struct group *group)
{
    struct job *job = group->ready.count ? group->ready.jobs[0] : NULL;
    return job && group->room && group->room->active && !job_is_outdated(sched, job) ? job : NULL;
}

static bool is_due_before(const struct job *a, const struct job *b)
{
    int64_t ours = a->group->user->n_inside, theirs = b->group->user->n_inside;
    return ours != theirs ? ours < theirs : a->id < b->id;
}

static bool ranks_before(const struct sched *sched, const struct job *a, const struct job *b)
{
    struct rank ours = order_rank(sched, a), theirs = order_rank(sched, b);
    return order_rank_before(&ours, &theirs);
}

/* The user with fewest jobs in bookings goes first, and their own jobs in the usual order. */
struct job *inside_next(const struct sched *sched)
{
    struct job *best = NULL, *job;
    const struct group *list = sched->agenda->n_active ? sched->queue->with_booking : NULL;
    for (const struct group *it = list; it; it = it->booking_next)
        if ((job = first_job(sched, it)) && (!best || is_due_before(job, best)) &&
            inside_allows(sched, it, NULL, NULL))
            best = job;
    for (const struct group *it = list; best && it; it = it->booking_next)
        if (it->user == best->group->user && (job = first_job(sched, it)) &&
            ranks_before(sched, job, best) && inside_allows(sched, it, NULL, NULL))
            best = job;
    return best;
}
