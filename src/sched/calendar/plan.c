/* Makes the reservations: which applicants get one, and what room is kept for each. */
#include "sched/calendar/calendar.h"
#include "sched/digest.h"

/* Keeps the shift from overflowing; a lapse is by then longer than any machine lives. */
enum { DOUBLINGS_MAX = 20 };

struct calendar_state *calendar_new(void)
{
    struct calendar_state *calendar = xcalloc(1, sizeof *calendar);
    for (size_t i = 0; i < COUNT_OF(calendar->lapse_timers); i++)
        calendar->lapse_timers[i].since = NEVER;
    return calendar;
}

void calendar_free(struct sched *sched)
{
    reserve_clear(sched);
    free(own_calendar(sched)->passings);
    free(own_calendar(sched)->obstructions);
    free(own_calendar(sched));
}

static void reservation_free(struct reservation *reservation)
{
    ledger_free(&reservation->future);
    free(reservation->holds);
}

/* A time limit that is further off says next to nothing of when its job will end. */
#define PLANNED_AHEAD_MS DAY_MS

/* By the tick, so that a time comes within reach only when a pass is made anyway. */
static int64_t reach(const struct sched *sched, int64_t span_ms)
{
    return last_tick(sched) + TICK_MS + span_ms;
}

static int64_t horizon(const struct sched *sched)
{
    return reach(sched, MAX(PLANNED_AHEAD_MS, sched->settings.timing.max_drain_ms));
}

static bool is_open_ended(const struct sched *sched, const struct run *run, const void *unused)
{
    (void)unused;
    return run_deadline(run) > horizon(sched);
}

static bool could_serve(const struct sched *sched, const struct group *group,
                        const struct node *node, size_t card)
{
    const struct card_facts *facts = sched->place->card_facts;
    int64_t alike = 0;
    for (size_t i = node->first_card; i < node->first_card + node->n_cards; i++)
        alike += group->lane->cards[i] &&
                 card_family(&facts[i], group->lane) == card_family(&facts[card], group->lane);
    return group->lane->cards[card] && alike >= group->needs.gpus;
}

/* Any of the jobs with no near time limit may end first, so none is counted on. Whatever comes free
 * of the group's scarcest lack is kept, on every node where it could run. */
static void keep_what_is_lacked(const struct sched *sched, const struct group *group, int64_t until,
                                struct ledger *future)
{
    for (size_t at = group->lane->first_node; at < group->lane->end_node; at++) {
        if (!fit_on_node(sched, &sched->place->drained, group, at))
            continue;
        const struct node *node = &sched->machine->nodes[at];
        size_t lack = outlook_lack(sched, group, at, future->caps);
        if (lack < sched->n_resources)
            ledger_close(future, at, lack);
        for (size_t i = node->first_card;
             lack == sched->n_resources && i < node->first_card + node->n_cards; i++)
            if (could_serve(sched, group, node, i) && fit_cap_for_card(sched, future, i) > 0 &&
                (needs_share(&group->needs) || !agenda_keeps_card(sched, i, until)))
                ledger_close_card(future, i);
    }
}

static bool wants_same_cards(const struct sched *sched, const struct reservation *old,
                             const struct lane *lane)
{
    const struct job *holder = jobs_find(sched, old->id);
    const struct node *node = &sched->machine->nodes[old->node];
    for (size_t i = node->first_card; i < node->first_card + node->n_cards; i++)
        if (lane->cards[i] && holder->group->lane->cards[i])
            return true;
    return false;
}

/* There is one reservation for each contended resource. */
static bool is_reserved(const struct sched *sched, const struct reservation *new,
                        const struct lane *lane)
{
    bool cards = new->lack == sched->n_resources, shared = !cards &&new->lack >= NODE_RESOURCES;
    for (size_t i = 0; i < sched->calendar->n_reservations; i++) {
        const struct reservation *old = &sched->calendar->reservations[i];
        if (old->lack == new->lack && (shared || old->node == new->node) &&
            (!cards || wants_same_cards(sched, old, lane)))
            return true;
    }
    return false;
}

static int64_t lapse_span(const struct sched *sched, const struct lapse_timer *timer)
{
    return sched->settings.timing.max_drain_ms << timer->doublings;
}

/* Whether room may be kept although no time limit says when it will be complete. That is allowed
 * for a period, then not for as long, and the period doubles each time. The timer is per
 * resource: with one per job, two large jobs behind an endless one would alternate at idling the
 * machine. */
static bool timer_allows(struct sched *sched, struct lapse_timer *timer)
{
    timer->wanted = true;
    if (sched->now < timer->lapsed_until)
        return false;
    timer->since = MIN(timer->since, sched->now);
    if (sched->now - timer->since < lapse_span(sched, timer))
        return true;
    timer->lapsed_until = sched->now + lapse_span(sched, timer);
    timer->doublings = MIN(timer->doublings + 1, DOUBLINGS_MAX);
    timer->since = NEVER;
    return false;
}

/* Quotas, limits and scripts can each hold a job back although it has room. A later reservation
 * depends on how long the earlier ones' jobs run. */
static bool can_promise(const struct sched *sched, const struct applicant *applicant)
{
    return !sched->calendar->n_reservations && !sched->quota->enabled && !sched->queue->limited &&
           !policy_script_decides(sched) &&
           ((applicant->held && applicant->held->promised) ||
            !turns_are_nearly_up(sched, applicant->job->group->user));
}

/* A booking's jobs may run on past its end, so nothing is promised beyond one's beginning. */
static bool comes_before_bookings(const struct sched *sched, int64_t at)
{
    return !sched->agenda->n_active && at < sched->agenda->next_edge - sched->settings.grace_ms;
}

/* The later that the job starts, the more bookings it meets, and so the later it may start. */
static void find_time(const struct sched *sched, const struct group *group, struct reservation *new)
{
    int64_t grace_ms = sched->settings.grace_ms, latest = horizon(sched);
    if (group->last_start != NEVER)
        latest = MIN(latest, group->last_start - grace_ms);
    const int64_t soonest = new->until = end_of_job(sched, group, sched->now);
    for (size_t met = SIZE_MAX; met != agenda_steps_before(sched, new->until);) {
        met = agenda_steps_before(sched, new->until);
        new->at = outlook_by_limits(sched, group, latest, new->until, &new->future);
        if (new->at != NEVER)
            new->until = MAX(new->until, end_of_job(sched, group, new->at + grace_ms));
    }
    if (new->at == NEVER &&new->until != soonest)
        outlook_by_limits(sched, group, INT64_MIN, new->until = soonest, &new->future);
}

/* Whether a booking is likely to shut the job out before its room has come. */
static bool comes_too_late(const struct sched *sched, const struct group *group)
{
    return group->last_start != NEVER &&
           outlook_by_history(sched, group, last_tick(sched), NEVER, 0) >
               group->last_start - last_tick(sched);
}

/* `now` is what the job must fit beside at present. Returns false if even an idle machine has no
 * room, since memory is in use outside any job; or if none comes in time. */
static bool plan_future(struct sched *sched, struct job *job, const struct ledger *now, bool fits,
                        struct reservation *new)
{
    const int64_t *caps = new->future.caps = now->caps;
    if (fits) {
        ledger_assign(&new->future, &sched->place->booked);
        new->at = sched->now;
        new->until = end_of_job(sched, job->group, sched->now);
    } else {
        find_time(sched, job->group, new);
        own_calendar(sched)->weighed |= job->group->last_start != NEVER;
        if (!fit_anywhere(sched, &new->future, job->group) ||
            (new->at == NEVER &&comes_too_late(sched, job->group)))
            return false;
    }
    struct run run = { .job = job };
    place_run(sched, fits ? now : &new->future, job->group, &run);
    if (!fits)
        agenda_add_room(sched, &new->future, new->until, new->until, -1);
    ledger_book(sched, &new->future, &run, +1);
    new->holds = run.holds;
    new->n_holds = run.n_holds;
    new->node = run.node;
    new->lack = outlook_lack(sched, job->group, new->node, caps);
    return true;
}

/* Whether the reservation, whose future is planned, is to be made. */
static bool decide(struct sched *sched, const struct applicant *applicant, bool fits,
                   struct reservation *new)
{
    const struct group *group = applicant->job->group;
    const struct holder *held = applicant->held;
    /* A job keeps its reservation until it starts, and its cards while it waits for CPUs. */
    bool keeps = fits || (held && group->needs.gpus && new->lack < sched->n_resources);
    if (!keeps && is_reserved(sched, new, group->lane))
        return false;
    new->promised = new->at <= reach(sched, sched->settings.timing.max_drain_ms) &&
                    comes_before_bookings(sched, new->at) && can_promise(sched, applicant);
    if (fits || (new->promised &&held && held->promised) || applicant->job->client_away ||
        sched->settings.order_by_arrival || policy_script_decides(sched))
        new->grounds = GROUNDS_FIXED;
    else
        grounds_weigh(sched, group, new);
    own_calendar(sched)->weighed |= !fits && !sched->settings.order_by_arrival;
    if (new->promised)
        new->gap_ms = 0;
    return new->grounds != GROUNDS_NONE &&
           (new->at != NEVER || grounds_end_by_themselves(sched, new->grounds) ||
            timer_allows(sched, &own_calendar(sched)->lapse_timers[new->lack]));
}

static void add(struct sched *sched, const struct applicant *applicant)
{
    struct calendar_state *calendar = own_calendar(sched);
    const struct group *group = applicant->job->group;
    enum tier tier = applicant->contender.tier;
    if (calendar->n_reservations == RESERVATIONS_MAX || tier == TIER_COUNT ||
        !limit_allows(sched, group))
        return;
    AUTO(ledger_free) struct ledger now;
    ledger_copy(sched, &now, &sched->place->booked);
    agenda_raise(sched, &now, end_of_job(sched, group, sched->now));
    now.caps = quota_caps(sched, group->lane, tier);
    bool fits = fit_anywhere(sched, &now, group);
    if (fits && !applicant->held && !applicant->due && !grounds_to_go_first(sched, group))
        return;
    struct reservation new = { applicant->job->id,
                               applicant->held ? applicant->held->since : sched->now,
                               .holder = applicant->contender };
    ledger_init(&new.future, sched->machine);
    if (!plan_future(sched, applicant->job, &now, fits, &new) ||
        !decide(sched, applicant, fits, &new)) {
        reservation_free(&new);
        return;
    }
    if (!fits &&
        (new.at == NEVER || outlook_fits_without(sched, group, now.caps, is_open_ended, NULL)))
        keep_what_is_lacked(sched, group, new.until, &new.future);
    new.future.caps = NULL;
    calendar->reservations[calendar->n_reservations++] = new;
}

void reserve_for(struct sched *sched, struct job *job)
{
    struct applicant applicant = applicant_of(sched, job);
    add(sched, &applicant);
}

void reserve_clear(struct sched *sched)
{
    while (own_calendar(sched)->n_reservations)
        reservation_free(&own_calendar(sched)->reservations[--own_calendar(sched)->n_reservations]);
}

/* A suspended user's jobs cannot apply, so their reservations stand as they are. */
void reserve_clear_for_plan(struct sched *sched)
{
    size_t kept = 0;
    for (size_t i = 0; i < own_calendar(sched)->n_reservations; i++) {
        struct reservation *it = &own_calendar(sched)->reservations[i];
        const struct job *job = jobs_find(sched, it->id);
        if (job && job->state == JOB_PENDING && job->group->user->suspended)
            own_calendar(sched)->reservations[kept++] = *it;
        else
            reservation_free(it);
    }
    own_calendar(sched)->n_reservations = kept;
    own_calendar(sched)->weighed = false;
}

void reserve_finish(struct sched *sched)
{
    struct calendar_state *calendar = own_calendar(sched);
    for (size_t i = 0; i < calendar->n_reservations; i++) {
        const struct reservation *it = &calendar->reservations[i];
        calendar->holders[i] = (struct holder){ it->id, it->since, it->promised };
    }
    calendar->n_holders = calendar->n_reservations;
    for (struct lapse_timer *it = own_calendar(sched)->lapse_timers;
         it <= own_calendar(sched)->lapse_timers + sched->n_resources; it++) {
        if (!it->wanted)
            *it = (struct lapse_timer){ .since = NEVER };
        it->wanted = false;
    }
}

void reserve_forget(struct sched *sched, int64_t id)
{
    struct calendar_state *calendar = own_calendar(sched);
    size_t kept = 0;
    for (size_t i = 0; i < calendar->n_holders; i++)
        if (calendar->holders[i].id != id)
            calendar->holders[kept++] = calendar->holders[i];
    calendar->n_holders = kept;
}

int64_t reserve_lapsed_until(const struct sched *sched, const struct group *group, size_t node)
{
    return sched->calendar->lapse_timers[outlook_lack(sched, group, node, NULL)].lapsed_until;
}

static void plan_once(struct sched *sched)
{
    struct applicants list = applicants_list(sched);
    reserve_clear_for_plan(sched);
    for (size_t i = 0; i < list.count; i++)
        add(sched, &list.items[i]);
    reserve_finish(sched);
    free(list.items);
}

static uint64_t digest_of_holders(const struct calendar_state *calendar)
{
    uint64_t digest = 0;
    for (size_t i = 0; i < calendar->n_holders; i++)
        digest = digest_add(digest, 2 * calendar->holders[i].id + calendar->holders[i].promised);
    return digest;
}

/* A plan depends on the last one's holders. It is repeated until they settle, or else one more
 * pass, as after a restart, would choose differently. */
void reserve_plan(struct sched *sched)
{
    enum { PLANS_MAX = 4 };
    grounds_forget_served(sched);
    turns_forget_served(sched);
    for (int i = 0; i < PLANS_MAX; i++) {
        uint64_t before = digest_of_holders(sched->calendar);
        plan_once(sched);
        if (digest_of_holders(sched->calendar) == before)
            return;
    }
}

int64_t reserve_next_change(const struct sched *sched)
{
    int64_t next = sched->calendar->weighed ? last_tick(sched) + TICK_MS : NEVER;
    next = MIN(next, grounds_next_change(sched));
    for (size_t i = 0; i < sched->calendar->n_holders; i++)
        if (holder_awaits_client(sched, jobs_find(sched, sched->calendar->holders[i].id)))
            next = MIN(next, sched->calendar->recalled_at + CLIENT_PATIENCE_MS);
    for (const struct lapse_timer *it = sched->calendar->lapse_timers;
         it <= sched->calendar->lapse_timers + sched->n_resources; it++) {
        if (it->lapsed_until > sched->now)
            next = MIN(next, it->lapsed_until);
        else if (it->since != NEVER)
            next = MIN(next, it->since + lapse_span(sched, it));
    }
    return next;
}
