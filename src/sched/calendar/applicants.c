/* The jobs that apply for a reservation, and the order in which they are considered. */
#include "sched/calendar/calendar.h"

/* Bounds the work of a plan. Jobs with a right come first, so none of them starves by this. */
enum { APPLICANTS_MAX = 2 * RESERVATIONS_MAX };

/* The first in which its quota would let it start; TIER_COUNT if in none. */
static enum tier find_tier(const struct sched *sched, const struct group *group)
{
    enum tier tier = TIER_WITHIN;
    while (tier < TIER_COUNT && !quota_allows(sched, group, tier))
        tier++;
    return tier;
}

struct applicant applicant_of(const struct sched *sched, struct job *job)
{
    const struct group *group = job->group;
    struct applicant applicant = { job, order_contender(group, find_tier(sched, group)),
                                   .due = turns_are_up(sched, job, NULL) };
    if (job->client_away)
        applicant.contender.rank = order_rank(sched, job);
    for (size_t i = 0; i < sched->calendar->n_holders; i++)
        if (sched->calendar->holders[i].id == job->id)
            applicant.held = &sched->calendar->holders[i];
    return applicant;
}

/* Whether the first goes before the second by some right, whatever their sizes and lengths. */
static bool has_right_over(const struct sched *sched, const struct applicant *a,
                           const struct applicant *b)
{
    bool next = a->job->group->traits.next, promised = a->held && a->held->promised;
    if (next || b->job->group->traits.next)
        return next && order_before(sched, &a->contender, &b->contender);
    if (a->contender.tier < b->contender.tier)
        return !turns_outweigh_quota(sched, b->job, a->job->group);
    if (a->contender.tier > b->contender.tier)
        return turns_outweigh_quota(sched, a->job, b->job->group);
    if (a->contender.member == b->contender.member &&
        order_by_priority(sched, &a->contender, &b->contender) &&
        b->contender.rank.senior_since == NEVER)
        return true;
    if (promised || (b->held && b->held->promised))
        return promised;
    if (a->due && turns_are_up(sched, a->job, b->job->group->user))
        return true;
    if (b->due && turns_are_up(sched, b->job, a->job->group->user))
        return false;
    if (a->contender.rank.senior_since != NEVER || b->contender.rank.senior_since != NEVER)
        return order_before(sched, &a->contender, &b->contender);
    return a->due != b->due ? a->due : order_by_priority(sched, &a->contender, &b->contender);
}

/* Larger jobs go first, since smaller ones find room without a reservation. */
static bool goes_before(const struct sched *sched, const struct applicant *new,
                        const struct applicant *old)
{
    if (sched->settings.order_by_arrival)
        return order_before(sched, &new->contender, &old->contender);
    bool right = has_right_over(sched, new, old);
    if (right != has_right_over(sched, old, new))
        return right;
    if (right) /* a promise, against its owner's wish */
        return order_by_priority(sched, &new->contender, &old->contender);
    int ours = new->job->group->lane->size_class, theirs = old->job->group->lane->size_class;
    if (ours != theirs)
        return ours < theirs;
    return !new->held != !old->held ? new->held != NULL
                                    : order_before(sched, &new->contender, &old->contender);
}

static void insert_applicant(const struct sched *sched, struct applicants *list, struct job *job)
{
    size_t at = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i].job->group == job->group)
            return;
        at += list->items[i].job->id < job->id;
    }
    struct applicant new = applicant_of(sched, job);
    APPEND(list->items, list->count) = new;
    memmove(list->items + at + 1, list->items + at, (list->count - at - 1) * sizeof new);
    list->items[at] = new;
}

/* Rights hold between two jobs, and may go round in a circle, so qsort() will not do. Starting from
 * the order of ids, this always gives the same result. */
static void sort_applicants(const struct sched *sched, struct applicants *list)
{
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        struct applicant new = list->items[i];
        if (kept == APPLICANTS_MAX && !goes_before(sched, &new, &list->items[kept - 1]))
            continue;
        size_t at = 0;
        while (at < kept && !goes_before(sched, &new, &list->items[at]))
            at++;
        kept += kept < APPLICANTS_MAX;
        memmove(list->items + at + 1, list->items + at, (kept - 1 - at) * sizeof new);
        list->items[at] = new;
    }
    list->count = kept;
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

static bool is_first_in_line(const struct job *job)
{
    return job && job->group->queued && job->group->ready.jobs[0] == job;
}

bool holder_awaits_client(const struct sched *sched, const struct job *job)
{
    return job && job->state == JOB_PENDING && job->client_away && job->group->can_run &&
           !job->group->room && !group_is_shut_out(sched, job->group) &&
           sched->now < sched->calendar->recalled_at + CLIENT_PATIENCE_MS;
}

struct applicants applicants_list(const struct sched *sched)
{
    const struct calendar_state *calendar = sched->calendar;
    struct applicants list = { 0 };
    for (size_t i = 0; i < calendar->n_holders; i++) {
        struct job *job = jobs_find(sched, calendar->holders[i].id);
        if (holder_awaits_client(sched, job) ||
            (is_first_in_line(job) &&
             (calendar->holders[i].promised || !group_key(sched, job->group, KEY_TOO_YOUNG))))
            insert_applicant(sched, &list, job);
    }
    for (size_t i = 0; i < calendar->n_passings; i++) {
        struct job *job = jobs_find(sched, calendar->passings[i].job);
        if (is_first_in_line(job) && calendar->passings[i].turns >= turns_allowed(job->group))
            insert_applicant(sched, &list, job);
    }
    for (const struct lane *lane = sched->queue->waiting_lanes; lane; lane = lane->next) {
        for (enum tier tier = 0; tier < tiers_in_use(sched); tier++) {
            struct group *group = first_applicant(sched, lane, tier);
            if (group)
                insert_applicant(sched, &list, group->ready.jobs[0]);
        }
    }
    sort_applicants(sched, &list);
    return list;
}
