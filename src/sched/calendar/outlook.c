/* When there will be room for a job: for certain by time limits, or probably by history. */
#include "sched/calendar/calendar.h"

struct end {
    int64_t time;
    const struct run *run;
};

static int compare_ends(const void *left, const void *right)
{
    const struct end *a = left, *b = right;
    return (a->time > b->time) - (a->time < b->time);
}

/* What jobs hold, and the booked room that the group's next job would meet if it started now. The
 * runs inside bookings are never taken out of this, since their room is not the group's to have. */
static void copy_present(const struct sched *sched, const struct group *group, struct ledger *ret)
{
    int64_t end = end_of_job(sched, group, sched->now);
    ledger_copy(sched, ret, &sched->place->booked);
    agenda_add_room(sched, ret, end, end, +1);
}

/* Takes runs out of `future` in order of ending, and returns the time at which the group fits. */
static int64_t first_fit(const struct sched *sched, const struct group *group, struct end *ends,
                         size_t count, struct ledger *future)
{
    if (count > 1)
        qsort(ends, count, sizeof *ends, compare_ends);
    for (size_t i = 0; i < count; i++) {
        ledger_book(sched, future, ends[i].run, -1);
        bool more_at_once = i + 1 < count && ends[i + 1].time == ends[i].time;
        if (!more_at_once && fit_anywhere(sched, future, group))
            return ends[i].time;
    }
    return NEVER;
}

int64_t outlook_by_limits(const struct sched *sched, const struct group *group, int64_t latest,
                          int64_t until, struct ledger *future)
{
    ledger_assign(future, &sched->place->booked);
    agenda_add_room(sched, future, until, until, +1);
    if (fit_anywhere(sched, future, group))
        return sched->now;
    AUTO_FREE struct end *ends = NULL;
    size_t count = 0;
    for (const struct run *run = sched->place->runs; run; run = run->next)
        if (!run->room && run_deadline(run) != NEVER && run_deadline(run) <= latest)
            APPEND(ends, count) = (struct end){ run_deadline(run), run };
    int64_t at = first_fit(sched, group, ends, count, future);
    if (at != NEVER)
        return MAX(at, sched->now);
    /* By going in order of starting, it never counts on the end of a job that starts later. */
    ledger_assign(future, &sched->place->booked);
    agenda_add_room(sched, future, until, until, +1);
    for (const struct run *run = sched->place->runs; run && !fit_anywhere(sched, future, group);
         run = run->next)
        if (!run->room)
            ledger_book(sched, future, run, -1);
    return NEVER;
}

int64_t outlook_by_history(const struct sched *sched, const struct group *group, int64_t now,
                           int64_t before, int64_t least_age_ms)
{
    AUTO(ledger_free) struct ledger future;
    copy_present(sched, group, &future);
    if (fit_anywhere(sched, &future, group))
        return 0;
    AUTO_FREE struct end *ends = NULL;
    size_t count = 0;
    for (const struct run *run = sched->place->runs; run; run = run->next)
        if (!run->room)
            APPEND(ends, count) = (struct end){
                run->started_at <= before ? history_time_left(run, now, least_age_ms) : 0, run
            };
    return first_fit(sched, group, ends, count, &future);
}

bool outlook_fits_without(const struct sched *sched, const struct group *group, const int64_t *caps,
                          run_test_fn *test, const void *context)
{
    AUTO(ledger_free) struct ledger ledger;
    copy_present(sched, group, &ledger);
    ledger.caps = caps;
    for (const struct run *run = sched->place->runs; run; run = run->next)
        if (!run->room && test(sched, run, context))
            ledger_book(sched, &ledger, run, -1);
    return fit_anywhere(sched, &ledger, group);
}

size_t outlook_lack(const struct sched *sched, const struct group *group, size_t node,
                    const int64_t *caps)
{
    int64_t room[VECTOR_MAX];
    AUTO(ledger_free) struct ledger present = { 0 };
    if (sched->agenda->n_steps)
        copy_present(sched, group, &present);
    struct ledger now = ledger_capped(present.nodes ? &present : &sched->place->booked, caps);
    fit_room(sched, &now, group->lane, node, room);
    size_t expected = sched->n_resources + DEMAND_EXPECTED_MEM, demand = expected - 1;
    while (demand > 0 && group->demand[demand] <= room[demand])
        demand--;
    if (demand == RESOURCE_CPU && group->demand[expected] > room[expected])
        return RESOURCE_MEM;
    return MIN(demand, sched->n_resources);
}

bool lanes_compete(const struct sched *sched, const struct lane *lane, size_t lack,
                   const struct lane *other)
{
    if (lack < NODE_RESOURCES)
        return lane->first_node < other->end_node && other->first_node < lane->end_node;
    if (lack < sched->n_resources)
        return other->root->demand[lack] > 0;
    for (size_t i = 0; i < sched->machine->n_cards; i++)
        if (lane->cards[i] && other->cards[i])
            return true;
    return false;
}
