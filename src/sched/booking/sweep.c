/* Questions that need every period. No start asks them. */
#include "sched/booking/agenda.h"

/* Any pattern of daily and weekly bookings shows in this. */
#define PATTERN_MS (15 * DAY_MS)

struct sweep sweep_begin(const struct sched *sched)
{
    struct sweep sweep = { sched->agenda, .span.until = sched->now };
    ledger_init(&sweep.level, sched->machine);
    return sweep;
}

bool sweep_next(struct sweep *sweep)
{
    const struct edge *edges = sweep->agenda->edges;
    size_t count = sweep->agenda->n_edges;
    if (sweep->span.until == NEVER)
        return false;
    for (; sweep->next < count && edges[sweep->next].at <= sweep->span.until; sweep->next++) {
        const struct room *room = edges[sweep->next].room;
        if (room != sweep->skipped && !(sweep->skips_maintenance && room->booking.maintenance))
            ledger_add(&sweep->level, &room->amounts, edges[sweep->next].sign);
    }
    sweep->span =
        (struct period){ sweep->span.until, sweep->next < count ? edges[sweep->next].at : NEVER };
    return true;
}

/* Each stretch is made as long as it can be, and the next begins where that stops. */
static struct opening find_opening(const struct sched *sched, const struct group *group)
{
    struct opening opening = { NEVER, 0, sched->agenda->version };
    AUTO(ledger_free) struct ledger peak;
    ledger_copy(sched, &peak, &sched->place->drained);
    struct sweep sweep = sweep_begin(sched);
    int64_t since = NEVER, first_shut_at = NEVER;
    /* What is listed runs out after that, which is no opening. */
    int64_t latest = sched->now + BOOKING_AHEAD_MAX_MS + PATTERN_MS;
    while (opening.at == NEVER && sweep_next(&sweep) && MIN(since, sweep.span.from) < latest) {
        ledger_raise_to(&peak, &sweep.level);
        if (!fit_anywhere(sched, &peak, group)) {
            first_shut_at = MIN(first_shut_at, sweep.span.from);
            ledger_assign(&peak, &sched->place->drained);
            ledger_raise_to(&peak, &sweep.level);
            since = NEVER;
            if (!fit_anywhere(sched, &peak, group)) {
                ledger_assign(&peak, &sched->place->drained);
                continue;
            }
        }
        if (first_shut_at == NEVER)
            continue;
        since = MIN(since, sweep.span.from);
        if (end_of_job(sched, group, since) <= sweep.span.until)
            opening.at = since;
        else if (sweep.span.until - first_shut_at < PATTERN_MS)
            opening.longest_ms =
                MAX(opening.longest_ms, sweep.span.until - since - sched->settings.grace_ms);
    }
    ledger_free(&sweep.level);
    return opening;
}

struct opening agenda_opening(const struct sched *sched, const struct group *group)
{
    if (group->opening.version != sched->agenda->version)
        ((struct group *)group)->opening = find_opening(sched, group); /* a cache */
    return group->opening;
}

bool ledgers_meet(const struct ledger *a, const struct ledger *b)
{
    for (size_t i = 0; i < a->size; i++)
        if (a->nodes[i] && b->nodes[i])
            return true;
    return false;
}

/* The most that the room takes of anything that the group could use, times its need of that. */
static double hindrance(const struct sched *sched, const struct room *room,
                        const struct group *group)
{
    const struct ledger *capacity = &sched->agenda->capacity;
    double most = 0;
    for (size_t at = group->lane->first_node; at < group->lane->end_node; at++) {
        const struct node *node = &sched->machine->nodes[at];
        double usable = 0, taken = 0;
        for (size_t i = node->first_card; i < node->first_card + node->n_cards; i++) {
            usable += group->lane->cards[i];
            taken += group->lane->cards[i] && room->amounts.cards[i];
        }
        if (taken > 0)
            most = MAX(most, (taken + (double)group->needs.gpus) / usable);
        for (size_t i = 0; i < sched->n_resources; i++) {
            int64_t amount = *ledger_entry(&room->amounts, at, i);
            if (amount && group->demand[i])
                most = MAX(most, (double)(amount + group->demand[i]) /
                                     (double)MAX(*ledger_entry(capacity, at, i), 1));
        }
    }
    return most;
}

const struct room *agenda_culprit(const struct sched *sched, const struct group *group, int64_t at,
                                  const struct room *skipped, bool skips_maintenance)
{
    const struct room *culprit = NULL;
    double most = 0;
    at = MAX(at, sched->now);
    MAP_FOREACH(struct room, room, &sched->agenda->rooms) {
        const struct period *period = booking_period_at(&room->booking, at);
        if (room == skipped || !period || period->from > at ||
            (skips_maintenance && room->booking.maintenance))
            continue;
        double own = hindrance(sched, room, group);
        if (own > 0 && period->from == at) /* it is what has changed */
            own += 1;
        if (!culprit || own > most) {
            culprit = room;
            most = own;
        }
    }
    return culprit;
}
