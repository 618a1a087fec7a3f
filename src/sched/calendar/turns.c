/* Counts how often a sweep has passed a colleague's job over.
 *
 * The order alone can let one user keep the room for ever: their jobs may be shorter, older or
 * smaller, and between two of them they hold nothing. So the count goes by what they have had. A
 * user has had a "turn" once the room that a waiting job needs has all gone to new runs of theirs.
 * After a few turns, that job is due: it gets a reservation, before any of that user's. */
#include "sched/calendar/calendar.h"

/* Cards are few, and a second turn shows that it is a sweep. CPUs are many, so a burst of brief
 * jobs is soon over, and it costs more to stop one than to let it finish. */
enum { TURNS_ON_CARDS = 2, TURNS_ON_CPUS = 8 };
/* Bounds the work of a pass. Those beyond it are counted once others have started. */
enum { PASSINGS_MAX = 256 };

int64_t turns_allowed(const struct group *group)
{
    return group->needs.gpus ? TURNS_ON_CARDS : TURNS_ON_CPUS;
}

bool turns_are_up(const struct sched *sched, const struct job *job, const struct user *sweeper)
{
    const struct calendar_state *calendar = sched->calendar;
    for (size_t i = 0; i < calendar->n_passings; i++)
        if (calendar->passings[i].job == job->id &&
            calendar->passings[i].turns >= turns_allowed(job->group) &&
            (!sweeper || calendar->passings[i].user == sweeper->id))
            return true;
    return false;
}

bool turns_outweigh_quota(const struct sched *sched, const struct job *job,
                          const struct group *sweep)
{
    return job->group->branch == sweep->branch && !sweep->traits.next &&
           turns_are_up(sched, job, sweep->user);
}

static bool is_on_time(const struct sched *sched, const struct run *run, const void *context)
{
    const struct passing *passing = context;
    const struct group *group = run->job->group;
    return group->user->id == passing->user &&
           attempt_run_ms(run->started_at, run->interruption, last_tick(sched)) <=
               2 * MAX(passing->turn_ms, history_expected(group));
}

bool turns_will_make_room(const struct sched *sched, const struct job *job)
{
    for (size_t i = 0; i < sched->calendar->n_passings; i++) {
        const struct passing *it = &sched->calendar->passings[i];
        if (it->job == job->id && it->turns >= turns_allowed(job->group) &&
            outlook_fits_without(sched, job->group, NULL, is_on_time, it))
            return true;
    }
    return false;
}

bool turns_are_nearly_up(const struct sched *sched, const struct user *sweeper)
{
    for (size_t i = 0; i < sched->calendar->n_passings; i++) {
        const struct passing *it = &sched->calendar->passings[i];
        const struct job *job = it->user == sweeper->id ? jobs_find(sched, it->job) : NULL;
        if (job && job->state == JOB_PENDING && it->turns + 1 >= turns_allowed(job->group))
            return true;
    }
    return false;
}

/* Whole cards, since a share keeps a card from a job that needs all of it. */
static int64_t amount_held(const struct sched *sched, const struct user *user, size_t resource)
{
    return resource < sched->n_resources ? user->allocated[resource]
                                         : (user->card_fractions + WHOLE_CARD - 1) / WHOLE_CARD;
}

/* Whether the group's owner has nothing, or with one more job no more than the sweep has now.
 * Between projects the quotas say what is fair, so there only a user who has nothing counts. */
static bool is_behind(const struct sched *sched, const struct group *group,
                      const struct group *sweep)
{
    size_t node = group->lane->first_node;
    while (node + 1 < group->lane->end_node && lane_is_barred(group->lane, node))
        node++;
    size_t resource = group->needs.gpus && sweep->needs.gpus
                          ? sched->n_resources
                          : outlook_lack(sched, group, node, NULL);
    int64_t held = amount_held(sched, group->user, resource);
    int64_t wanted = resource < sched->n_resources ? group->demand[resource] : group->needs.gpus;
    if (held && group->branch != sweep->branch)
        return false;
    return (resource < sched->n_resources || sweep->needs.gpus) &&
           (!held || held + wanted <= amount_held(sched, sweep->user, resource));
}

/* A job that is larger than the sweep's needs room to be left idle, and then holds the sweep up for
 * as long as it runs. Where such jobs are known to take far longer than its turns, grounds.c weighs
 * that cost instead. */
static bool would_stall(const struct sched *sched, const struct group *group,
                        const struct group *sweep)
{
    return group->lane->size_class < sweep->lane->size_class &&
           history_usual_for_size(sched, group) > (turns_allowed(group) + 1) * sweep->likely_ms;
}

static bool is_of_turn(const struct sched *sched, const struct run *run, const void *context)
{
    (void)sched;
    const struct passing *passing = context;
    return run->job->group->user->id == passing->user && run->started_at > passing->since;
}

/* Returns whether the sweep has had another turn. */
static bool count_against(struct sched *sched, const struct group *group, const struct group *sweep)
{
    struct calendar_state *calendar = own_calendar(sched);
    struct passing first = { group->rank.id, sweep->user->id, 0, order_waiting_since(group), 0 };
    struct passing *passing = &first;
    for (size_t i = 0; i < calendar->n_passings; i++)
        if (calendar->passings[i].job == first.job && calendar->passings[i].user == first.user)
            passing = &calendar->passings[i];
    if (passing->turns >= turns_allowed(group) || passing->since >= sched->now ||
        (passing == &first && calendar->n_passings == PASSINGS_MAX) ||
        !outlook_fits_without(sched, group, NULL, is_of_turn, passing))
        return false;
    passing->turns++;
    passing->turn_ms = sched->now - passing->since;
    passing->since = sched->now;
    if (passing == &first)
        APPEND(calendar->passings, calendar->n_passings) = first;
    return true;
}

void turns_forget_served(struct sched *sched)
{
    struct calendar_state *calendar = own_calendar(sched);
    size_t kept = 0;
    for (size_t i = 0; i < calendar->n_passings; i++) {
        struct passing it = calendar->passings[i];
        const struct job *job = jobs_find(sched, it.job);
        const struct user *sweeper = map_find_id(&sched->queue->users, it.user);
        if (job && job->state == JOB_PENDING && sweeper && sweeper->groups)
            calendar->passings[kept++] = it;
    }
    calendar->n_passings = kept;
}

static bool count_sweep(struct sched *sched, const struct group *sweep)
{
    bool counted = false;
    for (const struct lane *lane = sched->queue->waiting_lanes; lane; lane = lane->next) {
        const struct group *group = tree_next(sched, lane, NULL);
        bool outranked = sched->settings.preemption.by_priority && group->branch == sweep->branch &&
                         group->traits.priority < sweep->traits.priority;
        if (lane->user != sweep->user && !group->traits.speculative && !outranked &&
            limit_allows(sched, group) && is_behind(sched, group, sweep) &&
            !would_stall(sched, group, sweep))
            counted |= count_against(sched, group, sweep);
    }
    return counted;
}

bool turns_count(struct sched *sched)
{
    if (sched->settings.order_by_arrival || policy_script_decides(sched) || !sched->place->runs)
        return false;
    bool counted = false;
    const struct lane *last = NULL;
    /* The list is oldest first, and its head's `prev` is its last. */
    for (const struct run *run = sched->place->runs->prev; run->started_at == sched->now;
         run = run->prev) {
        if (run->job->group->lane != last)
            counted |= count_sweep(sched, run->job->group);
        last = run->job->group->lane;
        if (run == sched->place->runs)
            break;
    }
    return counted;
}
