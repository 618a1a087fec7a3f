/* Which waiting job starts next, given all the room that is kept for others. */
#include "sched/calendar/calendar.h"

/* A job that fits on cards that are booked for later takes those, since longer jobs cannot. */
static void prefer_booked_cards(const struct sched *sched, const struct group *group,
                                struct ledger *ledger)
{
    if (!sched->agenda->n_steps || !group->needs.gpus)
        return;
    AUTO(ledger_free) struct ledger narrow;
    ledger_copy(sched, &narrow, ledger);
    narrow.caps = ledger->caps;
    for (size_t i = 0; i < sched->machine->n_cards; i++)
        if (!agenda_keeps_card(sched, i, NEVER))
            ledger_close_card(&narrow, i);
    if (fit_anywhere(sched, &narrow, group))
        ledger_assign(ledger, &narrow);
}

bool select_allows(const struct sched *sched, const struct group *group, enum tier tier,
                   struct ledger *ret)
{
    size_t binding = reserve_binding(sched, group, tier);
    if ((binding && sched->settings.no_backfill) || !limit_allows(sched, group))
        return false;
    struct ledger ledger;
    reserve_ledger(sched, binding, group_run_time(group), tier, &ledger);
    ledger.caps = quota_caps(sched, group->lane, tier);
    bool allowed = fit_anywhere(sched, &ledger, group);
    if (allowed && ret) {
        prefer_booked_cards(sched, group, &ledger);
        *ret = ledger;
    } else {
        ledger_free(&ledger);
    }
    return allowed;
}

bool select_allows_any(const struct sched *sched, const struct group *group, struct ledger *ret)
{
    if (group->room)
        return inside_allows(sched, group, ret, NULL);
    for (enum tier tier = 0; tier < tiers_in_use(sched); tier++)
        if (select_allows(sched, group, tier, ret))
            return true;
    return false;
}

/* The lane's first group that fits beside `ledger` and has at most this length and priority; if
 * `last` is set, the first after that. */
static struct group *first_fitting(const struct sched *sched, const struct lane *lane,
                                   const struct ledger *ledger, struct run_time time,
                                   int64_t priority, const struct group *last)
{
    struct group *first = NULL;
    int64_t bounds[VECTOR_MAX];
    tree_no_bounds(sched, bounds);
    bounds[sched->n_demands + KEY_TIME_LIMIT] = time.limit;
    bounds[sched->n_demands + KEY_LIKELY] = time.likely;
    bounds[sched->n_demands + KEY_PRIORITY] = priority;
    for (size_t node = lane->first_node; node < lane->end_node; node++) {
        fit_room(sched, ledger, lane, node, bounds);
        limit_bound(sched, lane, bounds);
        struct group *group = tree_next_within(sched, lane, bounds, last);
        if (group && (!first || order_rank_before(&group->rank, &first->rank)))
            first = group;
        if (first && !lane->root->left && !lane->root->right)
            break;
    }
    return first;
}

static void nominate(const struct sched *sched, struct group *group, enum tier tier)
{
    if (!group || !group->queued)
        return;
    struct member *member = group->lane->member;
    bool unhindered = !sched->calendar->n_reservations && !sched->queue->limited &&
                      !sched->place->claims && !sched->place->n_paused && !sched->agenda->n_steps;
    if ((!member->nominee || order_rank_before(&group->rank, &member->nominee->rank)) &&
        (unhindered || select_allows(sched, group, tier, NULL)))
        member->nominee = group;
}

static bool reserves_for_others(const struct sched *sched, const struct member *member)
{
    for (size_t i = 0; i < sched->calendar->n_reservations; i++)
        if (sched->calendar->reservations[i].holder.member != member)
            return true;
    return false;
}

static void nominate_within(const struct sched *sched, const struct lane *lane, enum tier tier,
                            size_t binding, struct run_time time)
{
    struct ledger ledger;
    reserve_ledger(sched, binding, time, tier, &ledger);
    ledger.caps = quota_caps(sched, lane, tier);
    /* Priority means nothing to another user's reservation, so a job may overtake one although a
     * job of higher priority does not. */
    bool each_priority = reserves_for_others(sched, lane->member);
    struct group *group = NULL;
    do { /* a promise binds a senior job, but not a later one of higher priority */
        group = first_fitting(sched, lane, &ledger, time, PRIORITY_LIMIT, group);
        nominate(sched, group, tier);
    } while (group && group->rank.senior_since != NEVER && lane->member->nominee != group);
    while (each_priority && group && lane->member->nominee != group) {
        group = first_fitting(sched, lane, &ledger, time, group->traits.priority - 1, NULL);
        nominate(sched, group, tier);
    }
    ledger_free(&ledger);
}

/* A reservation lets a job by if its limit is short enough, or else its likely length. */
static void nominate_by_limit(const struct sched *sched, const struct lane *lane, enum tier tier,
                              size_t binding, int64_t limit)
{
    if (limit < lane->root->least[sched->n_demands + KEY_TIME_LIMIT])
        return;
    for (size_t i = 0; i <= binding; i++) {
        struct run_time time = { limit,
                                 i < binding ? sched->calendar->reservations[i].gap_ms : NEVER };
        if (time.likely)
            nominate_within(sched, lane, tier, binding, time);
    }
}

/* What a job must fit beside depends on how many reservations bind it, and on which of those and of
 * the bookings' steps it outlasts. There are few such cases, and each is one search of the tree. */
static void nominate_from(const struct sched *sched, const struct lane *lane, enum tier tier)
{
    const struct reservation *reservations = sched->calendar->reservations;
    const struct run_time any = { NEVER, NEVER };
    struct ledger now = ledger_capped(&sched->place->booked, quota_caps(sched, lane, tier));
    struct group *first = first_fitting(sched, lane, &now, any, PRIORITY_LIMIT, NULL);
    nominate(sched, first, tier);
    if (!first || lane->member->nominee == first)
        return;
    for (size_t binding = 0; binding <= sched->calendar->n_reservations; binding++) {
        for (size_t i = 0; i < binding; i++)
            if (reservations[i].at != NEVER)
                nominate_by_limit(sched, lane, tier, binding, reservations[i].at - sched->now);
        for (size_t i = 0; i < sched->agenda->n_steps; i++)
            nominate_by_limit(sched, lane, tier, binding,
                              limit_before(sched, &sched->agenda->steps[i]));
        nominate_by_limit(sched, lane, tier, binding, NEVER);
    }
}

/* Finds each member's first job, then the first of those: priorities compare only within a
 * member. */
struct job *select_next(const struct sched *sched, enum tier tier)
{
    for (size_t i = 0; i < sched->calendar->n_reservations; i++) {
        const struct job *holder = jobs_find(sched, sched->calendar->reservations[i].id);
        nominate(sched, holder->group, tier);
    }
    for (const struct lane *lane = sched->queue->waiting_lanes; lane; lane = lane->next) {
        nominate(sched, limit_senior(sched, lane->user), tier);
        nominate_from(sched, lane, tier);
    }
    struct group *best = NULL;
    struct contender first;
    for (const struct lane *lane = sched->queue->waiting_lanes; lane; lane = lane->next) {
        struct group *group = TAKE(lane->member->nominee);
        if (!group)
            continue;
        struct contender own = order_contender(group, tier);
        if (!best || order_before(sched, &own, &first)) {
            best = group;
            first = own;
        }
    }
    /* A reservation keeps room, but not quota, so a sweep must not start beside a job that is due.
     */
    for (size_t i = 0; best && i < sched->calendar->n_reservations; i++) {
        struct job *holder = jobs_find(sched, sched->calendar->reservations[i].id);
        if (holder->group->queued && turns_are_up(sched, holder, best->user) &&
            !best->traits.next && select_allows(sched, holder->group, tier, NULL))
            return holder->group->ready.jobs[0];
    }
    return best ? best->ready.jobs[0] : NULL;
}
