/* Whom the reservations bind, and what room they leave. */
#include "sched/calendar/calendar.h"

/* Whether the group's first job may even take room that is reserved. */
static bool overtakes(const struct sched *sched, const struct group *group, enum tier tier,
                      const struct reservation *reservation)
{
    const struct contender own = order_contender(group, tier), *holder = &reservation->holder;
    const struct job *job = jobs_find(sched, reservation->id);
    if (tier != holder->tier || policy_script_decides(sched))
        return tier < holder->tier && !(job && turns_outweigh_quota(sched, job, group));
    if (group->traits.speculative || !order_before(sched, &own, holder))
        return false;
    if (group->traits.next || order_by_priority(sched, &own, holder) ||
        sched->settings.order_by_arrival)
        return true;
    return own.rank.senior_since != NEVER && !reservation->promised &&
           !(job && turns_are_up(sched, job, group->user));
}

size_t reserve_binding(const struct sched *sched, const struct group *group, enum tier tier)
{
    size_t count = 0;
    for (size_t i = 0; i < sched->calendar->n_reservations; i++) {
        const struct reservation *reservation = &sched->calendar->reservations[i];
        if (reservation->id == group->rank.id)
            return i;
        if (!overtakes(sched, group, tier, reservation))
            count = i + 1;
    }
    return count;
}

/* Whether a job of that length must be taken to be running still when the room is due. */
static bool overlaps(const struct sched *sched, const struct reservation *reservation,
                     struct run_time time)
{
    return time.likely > reservation->gap_ms &&
           (reservation->at == NEVER || time.limit > reservation->at - sched->now);
}

/* Raises the ledger to what a job that may last until `end` must fit beside: the reservation's
 * future, with the bookings that both jobs meet. A promise holds only if the next plan, which does
 * not look at when others end, still finds room; but whole cards are the holder's alone. */
static void raise_to_future(const struct sched *sched, const struct reservation *reservation,
                            int64_t end, struct ledger *ledger)
{
    if (!sched->agenda->n_steps) {
        ledger_raise_to(ledger, &reservation->future);
        return;
    }
    const struct job *holder = jobs_find(sched, reservation->id);
    int64_t both = MIN(end, reservation->until);
    int64_t amounts_end = reservation->promised ? reservation->until : both;
    AUTO(ledger_free) struct ledger future;
    ledger_copy(sched, &future, &reservation->future);
    agenda_add_room(sched, &future, amounts_end,
                    holder && needs_share(&holder->group->needs) ? amounts_end : both, +1);
    ledger_raise_to(ledger, &future);
}

void reserve_only_ledger(const struct sched *sched, size_t count, struct run_time time,
                         struct ledger *ret)
{
    assert(count <= sched->calendar->n_reservations);
    ledger_copy(sched, ret, &sched->place->booked);
    for (size_t i = 0; i < count; i++)
        if (overlaps(sched, &sched->calendar->reservations[i], time))
            raise_to_future(sched, &sched->calendar->reservations[i],
                            end_of_limit(sched, sched->now, time.limit), ret);
}

void reserve_ledger(const struct sched *sched, size_t count, struct run_time time, enum tier tier,
                    struct ledger *ret)
{
    reserve_only_ledger(sched, count, time, ret);
    agenda_raise(sched, ret, end_of_limit(sched, sched->now, time.limit));
    if (!sched->place->claims && !sched->place->n_paused)
        return;
    AUTO(ledger_free) struct ledger later;
    ledger_after_claims(sched, &later);
    ledger_raise_to(&later, &sched->place->booked);
    if (tier == TIER_BORROWING)
        pause_book_awaited(sched, &later);
    ledger_raise_to(ret, &later);
}

void reserve_note_start(struct sched *sched, const struct run *run)
{
    struct run_time time = group_run_time(run->job->group);
    for (size_t i = 0; i < own_calendar(sched)->n_reservations; i++)
        if (overlaps(sched, &own_calendar(sched)->reservations[i], time))
            ledger_book(sched, &own_calendar(sched)->reservations[i].future, run, +1);
}

const struct reservation *reserve_find(const struct sched *sched, int64_t id)
{
    for (size_t i = 0; i < sched->calendar->n_reservations; i++)
        if (sched->calendar->reservations[i].id == id)
            return &sched->calendar->reservations[i];
    return NULL;
}

/* A run that the reservation counts on to end is in its way. Where no time limit says when the room
 * is due, that is one that was let into the gap. */
int64_t reserve_delayed_by(const struct sched *sched, const struct run *run, int64_t limit_ms)
{
    int64_t old_limit = run_limit(run);
    if (!old_limit || (limit_ms && limit_ms <= old_limit))
        return 0;
    int64_t deadline = run_deadline_with(run, limit_ms);
    for (size_t i = 0; i < sched->calendar->n_reservations; i++) {
        const struct reservation *it = &sched->calendar->reservations[i];
        const struct job *holder = jobs_find(sched, it->id);
        bool counted_on = it->at == NEVER ? run->started_at >= it->since
                                          : run_deadline(run) <= it->at && deadline > it->at;
        if (!counted_on || !holder || holder->state != JOB_PENDING)
            continue;
        AUTO(ledger_free) struct ledger future;
        ledger_init(&future, sched->machine);
        raise_to_future(sched, it, deadline, &future);
        if (!ledger_has_room(sched, &future, run))
            return it->id;
    }
    return 0;
}

void reserve_note_limit(struct sched *sched, const struct run *run, int64_t limit_ms)
{
    int64_t deadline = run_deadline_with(run, limit_ms);
    for (size_t i = 0; i < sched->calendar->n_reservations; i++) {
        struct reservation *it = &own_calendar(sched)->reservations[i];
        if (run_deadline(run) <= it->at && deadline > it->at)
            ledger_book(sched, &it->future, run, +1);
    }
}
