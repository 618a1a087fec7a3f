/* Reservations: who gets one, when it is due, and whom it binds. */
#include "sched/calendar/calendar.h"

/* Keeps the shift from overflowing; a lapse is by then longer than any machine lives. */
enum { DOUBLINGS_MAX = 20 };

static struct calendar_state *own(struct sched *sched)
{
    return (struct calendar_state *)sched->calendar;
}

struct calendar_state *calendar_new(void)
{
    return xcalloc(1, sizeof(struct calendar_state));
}

void calendar_free(struct sched *sched)
{
    reserve_clear(sched);
    free(own(sched));
}

void calendar_reset(struct sched *sched)
{
    reserve_clear(sched);
    for (size_t i = 0; i < COUNT_OF(own(sched)->lapse_timers); i++)
        own(sched)->lapse_timers[i] = (struct lapse_timer){ .since = NEVER };
}

static int compare_deadlines(const void *left, const void *right)
{
    int64_t a = run_deadline(*(const struct run *const *)left),
            b = run_deadline(*(const struct run *const *)right);
    return (a > b) - (a < b);
}

static int64_t project_by_limits(const struct sched *sched, const struct group *group,
                                 struct ledger *future)
{
    AUTO_FREE const struct run **runs = NULL;
    size_t count = 0;
    for (const struct run *run = sched->place->runs; run; run = run->next)
        if (run_deadline(run) != NEVER)
            APPEND(runs, count) = run;
    if (count > 1)
        qsort(runs, count, sizeof *runs, compare_deadlines);
    for (size_t i = 0; i < count; i++) {
        ledger_book(sched, future, runs[i], -1);
        bool more_at_once = i + 1 < count && run_deadline(runs[i + 1]) == run_deadline(runs[i]);
        if (!more_at_once && fit_anywhere(sched, future, group))
            return MAX(run_deadline(runs[i]), sched->now);
    }
    return NEVER;
}

int64_t reserve_project(const struct sched *sched, const struct group *group, struct ledger *future)
{
    ledger_assign(future, &sched->place->booked);
    if (fit_anywhere(sched, future, group))
        return sched->now;
    int64_t at = project_by_limits(sched, group, future);
    if (at != NEVER)
        return at;
    /* By going in order of starting, it never counts on the end of a job that starts later. */
    ledger_assign(future, &sched->place->booked);
    for (const struct run *run = sched->place->runs; run && !fit_anywhere(sched, future, group);
         run = run->next)
        ledger_book(sched, future, run, -1);
    return NEVER;
}

/* The scarcest thing that the group lacks on the node; all kinds of demand for cards count as the
 * one after the last resource. */
static size_t scarcest_lack(const struct sched *sched, const struct group *group, size_t node,
                            const int64_t *caps)
{
    int64_t room[VECTOR_MAX];
    struct ledger now = ledger_capped(&sched->place->booked, caps);
    fit_room(sched, &now, group->lane, node, room);
    size_t expected = sched->n_resources + DEMAND_EXPECTED_MEM, demand = expected - 1;
    while (demand > 0 && group->demand[demand] <= room[demand])
        demand--;
    if (demand == RESOURCE_CPU && group->demand[expected] > room[expected])
        return RESOURCE_MEM;
    return MIN(demand, sched->n_resources);
}

static bool fits_without_unlimited_jobs(const struct sched *sched, const struct group *group,
                                        const int64_t *caps)
{
    AUTO(ledger_free) struct ledger ledger;
    ledger_copy(sched, &ledger, &sched->place->booked);
    ledger.caps = caps;
    for (const struct run *run = sched->place->runs; run; run = run->next)
        if (run_deadline(run) == NEVER)
            ledger_book(sched, &ledger, run, -1);
    return fit_anywhere(sched, &ledger, group);
}

static bool could_serve(const struct sched *sched, const struct group *group,
                        const struct node *node, size_t card)
{
    int64_t alike = 0;
    for (size_t i = node->first_card; i < node->first_card + node->n_cards; i++)
        alike += group->lane->cards[i] &&
                 (group->lane->mixed ||
                  sched->place->card_facts[i].model == sched->place->card_facts[card].model);
    return group->lane->cards[card] && alike >= group->needs.gpus;
}

/* Any of the jobs with no time limit may end first, so none is counted on. Whatever comes free
 * of the group's scarcest lack is kept, on every node where it could run. */
static void keep_what_is_lacked(const struct sched *sched, const struct group *group,
                                struct ledger *future)
{
    for (size_t at = group->lane->first_node; at < group->lane->end_node; at++) {
        if (!fit_on_node(sched, &sched->place->drained, group, at))
            continue;
        const struct node *node = &sched->machine->nodes[at];
        size_t lack = scarcest_lack(sched, group, at, future->caps);
        if (lack < sched->n_resources)
            ledger_close(future, at, lack);
        for (size_t i = node->first_card;
             lack == sched->n_resources && i < node->first_card + node->n_cards; i++)
            if (could_serve(sched, group, node, i) && fit_cap_for_card(sched, future, i) > 0)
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

/* The first in which its quota would let it start; TIER_COUNT if in none. */
static enum tier find_tier(const struct sched *sched, const struct group *group)
{
    enum tier tier = TIER_WITHIN;
    while (tier < TIER_COUNT && !quota_allows(sched, group, tier))
        tier++;
    return tier;
}

static void add(struct sched *sched, struct job *job, bool had_reservation)
{
    const struct group *group = job->group;
    enum tier tier = find_tier(sched, group);
    if (own(sched)->n_reservations == RESERVATIONS_MAX || tier == TIER_COUNT ||
        !limit_allows(sched, group))
        return;
    struct ledger now = ledger_capped(&sched->place->booked, quota_caps(sched, group->lane, tier));
    bool fits = fit_anywhere(sched, &now, group);
    if (fits && !had_reservation)
        return;
    struct reservation new = { .id = job->id, .holder = order_contender(group, tier) };
    ledger_init(&new.future, sched->machine);
    new.future.caps = now.caps;
    new.at = reserve_project(sched, group, &new.future);
    if (!fit_anywhere(sched, &new.future, group)) { /* memory is in use outside any job */
        ledger_free(&new.future);
        return;
    }
    struct run run = { .job = job };
    place_run(sched, &new.future, group, &run);
    ledger_book(sched, &new.future, &run, +1);
    free(run.bookings);
    new.node = run.node;
    new.lack = scarcest_lack(sched, group, new.node, now.caps);
    if (!fits && (new.at == NEVER || fits_without_unlimited_jobs(sched, group, now.caps)))
        keep_what_is_lacked(sched, group, &new.future);
    new.future.caps = NULL;

    /* A job keeps its reservation until it starts, and its cards while it waits for CPUs. */
    bool keeps = fits || (had_reservation && group->needs.gpus && new.lack < sched->n_resources);
    if ((keeps || !is_reserved(sched, &new, group->lane)) &&
        (new.at != NEVER || timer_allows(sched, &own(sched)->lapse_timers[new.lack])))
        own(sched)->reservations[own(sched)->n_reservations++] = new;
    else
        ledger_free(&new.future);
}

void reserve_for(struct sched *sched, struct job *job)
{
    add(sched, job, false);
}

void reserve_clear(struct sched *sched)
{
    while (own(sched)->n_reservations)
        ledger_free(&own(sched)->reservations[--own(sched)->n_reservations].future);
}

/* A suspended user's jobs cannot apply, so their reservations stand as they are. */
void reserve_clear_for_plan(struct sched *sched)
{
    size_t kept = 0;
    for (size_t i = 0; i < own(sched)->n_reservations; i++) {
        struct reservation *it = &own(sched)->reservations[i];
        const struct job *job = jobs_find(sched, it->id);
        if (job && job->state == JOB_PENDING && job->group->user->suspended)
            own(sched)->reservations[kept++] = *it;
        else
            ledger_free(&it->future);
    }
    own(sched)->n_reservations = kept;
}

void reserve_finish(struct sched *sched)
{
    for (struct lapse_timer *it = own(sched)->lapse_timers;
         it <= own(sched)->lapse_timers + sched->n_resources; it++) {
        if (!it->wanted)
            *it = (struct lapse_timer){ .since = NEVER };
        it->wanted = false;
    }
}

int64_t reserve_lapsed_until(const struct sched *sched, const struct group *group, size_t node)
{
    return sched->calendar->lapse_timers[scarcest_lack(sched, group, node, NULL)].lapsed_until;
}

struct applicant {
    struct group *group;
    bool holds;
    enum tier tier;
};

struct applicants {
    struct applicant *items;
    size_t count;
};

static bool goes_before(const struct sched *sched, const struct applicant *new,
                        const struct applicant *old)
{
    struct contender ours = order_contender(new->group, new->tier),
                     theirs = order_contender(old->group, old->tier);
    return old->holds ? order_overtakes(sched, new->group, new->tier, &theirs)
                      : order_before(sched, &ours, &theirs);
}

static void insert_applicant(const struct sched *sched, struct applicants *list,
                             struct group *group, bool holds)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].group == group)
            return;
    struct applicant new = { group, holds, find_tier(sched, group) };
    size_t at = 0;
    while (at < list->count && !goes_before(sched, &new, &list->items[at]))
        at++;
    APPEND(list->items, list->count) = new;
    memmove(list->items + at + 1, list->items + at, (list->count - at - 1) * sizeof new);
    list->items[at] = new;
}

/* A job that waits at its owner's limit, or its project's, does not lack room. */
static struct group *first_applicant(const struct sched *sched, const struct lane *lane,
                                     enum tier tier)
{
    struct group *senior = limit_senior(sched, lane->user);
    if (senior && senior->lane == lane && limit_allows(sched, senior) &&
        quota_allows(sched, senior, tier))
        return senior;
    int64_t bounds[VECTOR_MAX];
    tree_no_bounds(sched, bounds);
    bounds[sched->n_demands + KEY_TOO_YOUNG] = 0;
    struct ledger empty = ledger_capped(&sched->place->drained, quota_caps(sched, lane, tier));
    if (empty.caps)
        fit_most_room(sched, &empty, lane, bounds);
    limit_bound(sched, lane, bounds);
    return tree_first_within(sched, lane, bounds);
}

/* Those that apply are the present holders, and each lane's first group that is old enough. */
void reserve_plan(struct sched *sched)
{
    struct applicants list = { 0 };
    for (size_t i = 0; i < own(sched)->n_reservations; i++) {
        const struct job *job = jobs_find(sched, own(sched)->reservations[i].id);
        if (job && job->group->queued && job->group->ready.jobs[0] == job &&
            !group_key(sched, job->group, KEY_TOO_YOUNG))
            insert_applicant(sched, &list, job->group, true);
    }
    for (const struct lane *lane = sched->queue->waiting_lanes; lane; lane = lane->next) {
        for (enum tier tier = 0; tier < tiers_in_use(sched); tier++) {
            struct group *group = first_applicant(sched, lane, tier);
            if (group)
                insert_applicant(sched, &list, group, false);
        }
    }
    reserve_clear_for_plan(sched);
    for (size_t i = 0; i < list.count; i++)
        add(sched, list.items[i].group->ready.jobs[0], list.items[i].holds);
    reserve_finish(sched);
    free(list.items);
}

size_t reserve_binding(const struct sched *sched, const struct group *group, enum tier tier)
{
    size_t count = 0;
    for (size_t i = 0; i < sched->calendar->n_reservations; i++) {
        const struct reservation *reservation = &sched->calendar->reservations[i];
        if (reservation->id == group->rank.id)
            return i;
        if (policy_script_decides(sched)
                ? tier >= reservation->holder.tier
                : !order_overtakes(sched, group, tier, &reservation->holder))
            count = i + 1;
    }
    return count;
}

/* Whether a job with this time limit (NEVER for none) would still run when the room is due. */
static bool reserve_overlaps(const struct sched *sched, const struct reservation *reservation,
                             int64_t limit)
{
    return reservation->at == NEVER || limit > reservation->at - sched->now;
}

void reserve_only_ledger(const struct sched *sched, size_t count, int64_t limit, struct ledger *ret)
{
    assert(count <= sched->calendar->n_reservations);
    ledger_copy(sched, ret, &sched->place->booked);
    for (size_t i = 0; i < count; i++)
        if (reserve_overlaps(sched, &sched->calendar->reservations[i], limit))
            ledger_raise_to(ret, &sched->calendar->reservations[i].future);
}

void reserve_ledger(const struct sched *sched, size_t count, int64_t limit, enum tier tier,
                    struct ledger *ret)
{
    reserve_only_ledger(sched, count, limit, ret);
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
    int64_t limit = group_key(sched, run->job->group, KEY_TIME_LIMIT);
    for (size_t i = 0; i < own(sched)->n_reservations; i++)
        if (reserve_overlaps(sched, &own(sched)->reservations[i], limit))
            ledger_book(sched, &own(sched)->reservations[i].future, run, +1);
}

const struct reservation *reserve_find(const struct sched *sched, int64_t id)
{
    for (size_t i = 0; i < sched->calendar->n_reservations; i++)
        if (sched->calendar->reservations[i].id == id)
            return &sched->calendar->reservations[i];
    return NULL;
}

int64_t reserve_next_change(const struct sched *sched)
{
    int64_t next = NEVER;
    for (const struct lapse_timer *it = sched->calendar->lapse_timers;
         it <= sched->calendar->lapse_timers + sched->n_resources; it++) {
        if (it->lapsed_until > sched->now)
            next = MIN(next, it->lapsed_until);
        else if (it->since != NEVER)
            next = MIN(next, it->since + lapse_span(sched, it));
    }
    return next;
}
