/* The limits on what each user may have at once. */
#include <inttypes.h>

#include "model/resources.h"
#include "sched/queue/private.h"
#include "sched/quota/outside.h"

void limit_charge(const struct sched *sched, const struct run *run, int sign)
{
    const struct group *group = run->job->group;
    for (size_t i = 0; i < sched->n_resources; i++)
        group->user->allocated[i] += sign * group->demand[i];
    for (size_t i = 0; i < run->grant.n_cards; i++)
        group->user->card_fractions += sign * run->grant.cards[i].fraction;
    group->user->n_running += sign;
    assert(group->user->n_running >= 0);
}

static bool bounds_running_jobs(const struct user_limits *limits)
{
    return memcmp(limits, &(struct user_limits){ 0 }, USER_LIMIT(queued_jobs)) != 0;
}

static void find_limits(const struct sched *sched, struct user *user)
{
    user->limits = machine_user_limits(sched->machine, &user->standing, sched->settings.per_user);
}

bool limit_set_standing(struct sched *sched, int64_t id, const struct user_standing *standing)
{
    struct user *user = user_find(sched, id);
    standing_free(&user->standing);
    user->standing = (struct user_standing){ .admin = standing->admin };
    for (size_t i = 0; i < standing->names.count; i++)
        strv_add(&user->standing.names, standing->names.items[i]);
    find_limits(sched, user);
    return user->groups;
}

void limit_bind(struct sched *sched)
{
    own(sched)->limited = bounds_running_jobs(&sched->settings.per_user);
    for (size_t i = 0; i < sched->machine->n_named_limits; i++)
        own(sched)->limited |= bounds_running_jobs(&sched->machine->named_limits[i].limits);
    MAP_FOREACH(struct user, user, &own(sched)->users) {
        find_limits(sched, user);
        memset(user->allocated, 0, sizeof user->allocated);
        user->n_running = user->card_fractions = user->senior = 0;
    }
}

/* A share that is given as a size counts as it would on the smallest card that it accepts. */
static int64_t smallest_card(const struct sched *sched, const struct lane *lane)
{
    int64_t least = SIZE_LIMIT;
    for (size_t i = 0; i < sched->machine->n_cards; i++)
        if (lane->cards[i] && sched->machine->cards[i].mem)
            least = MIN(least, sched->machine->cards[i].mem);
    return least;
}

static void bound_beside(const struct sched *sched, const struct lane *lane, const struct user *use,
                         int64_t *bounds)
{
    const struct user_limits *limits = &lane->user->limits;
    for (size_t i = 0; i < sched->n_resources; i++)
        if (limits->resources[i])
            bounds[i] = MIN(bounds[i], MAX(0, limits->resources[i] - use->allocated[i]));
    if (limits->jobs && use->n_running >= limits->jobs)
        bounds[RESOURCE_CPU] = 0; /* which every job needs some of */
    if (!limits->gpus)
        return;
    int64_t *extra = bounds + sched->n_resources;
    int64_t left = MAX(0, limits->gpus * WHOLE_CARD - use->card_fractions);
    extra[DEMAND_CARDS] = MIN(extra[DEMAND_CARDS], left / WHOLE_CARD);
    extra[DEMAND_SHARE_FRACTION] = MIN(extra[DEMAND_SHARE_FRACTION], left);
    if (left < WHOLE_CARD) {
        int64_t bytes = (int64_t)((__int128)smallest_card(sched, lane) * left / WHOLE_CARD);
        extra[DEMAND_SHARE_MEM] = MIN(extra[DEMAND_SHARE_MEM], bytes);
    }
}

struct group *limit_senior(const struct sched *sched, const struct user *user)
{
    const struct job *job = user->senior ? jobs_find(sched, user->senior) : NULL;
    return job && job->group->queued && job->group->rank.id == job->id ? job->group : NULL;
}

/* What the user would hold if the senior job had started. */
static struct user with_senior(const struct sched *sched, const struct user *user)
{
    struct user use = *user;
    const struct group *senior = limit_senior(sched, user);
    if (!senior)
        return use;
    for (size_t i = 0; i < sched->n_resources; i++)
        use.allocated[i] += senior->demand[i];
    use.card_fractions += senior->needs.share_fraction ?: senior->needs.gpus * WHOLE_CARD;
    use.n_running++;
    return use;
}

void limit_bound(const struct sched *sched, const struct lane *lane, int64_t *bounds)
{
    if (!sched->queue->limited)
        return;
    struct user use = with_senior(sched, lane->user);
    bound_beside(sched, lane, &use, bounds);
}

/* The last entry of the group's demand that is too much beside `use`, or -1. */
static ssize_t find_excess(const struct sched *sched, const struct group *group,
                           const struct user *use)
{
    int64_t bounds[VECTOR_MAX];
    tree_no_bounds(sched, bounds);
    bound_beside(sched, group->lane, use, bounds);
    ssize_t at = (ssize_t)sched->n_demands - 1;
    while (at >= 0 && group->demand[at] <= bounds[at])
        at--;
    return at;
}

bool limit_allows(const struct sched *sched, const struct group *group)
{
    if (!sched->queue->limited)
        return true;
    struct user use =
        limit_senior(sched, group->user) == group ? *group->user : with_senior(sched, group->user);
    return find_excess(sched, group, &use) < 0;
}

bool limit_ever_allows(const struct sched *sched, const struct group *group)
{
    return !sched->queue->limited || find_excess(sched, group, &(struct user){ 0 }) < 0;
}

bool limit_allows_alone(const struct sched *sched, const struct group *group)
{
    return !sched->queue->limited || find_excess(sched, group, group->user) < 0;
}

void limit_plan(struct sched *sched)
{
    if (!own(sched)->limited)
        return;
    MAP_FOREACH(struct user, user, &own(sched)->users)
        user->senior = 0;
    for (const struct lane *lane = own(sched)->waiting_lanes; lane; lane = lane->next) {
        const struct group *first = tree_next(sched, lane, NULL);
        const struct group *other = limit_senior(sched, lane->user);
        if (first->rank.senior_since != NEVER &&
            (!other || order_rank_before(&first->rank, &other->rank)))
            lane->user->senior = first->rank.id;
    }
}

/* "a user may have 6 GPUs (limits.per_user.gpus)", for the limit that the group's next job is over
 * beside `use`. `only` goes before the amount. */
static char *describe_limit(const struct sched *sched, const struct group *group,
                            const struct user *use, const char *only)
{
    const struct user_limits *limits = &group->user->limits;
    size_t demand = (size_t)find_excess(sched, group, use), limit;
    AUTO_FREE char *amount = NULL;
    const char *key;
    if (demand >= sched->n_resources) {
        limit = USER_LIMIT(gpus);
        key = "gpus";
        amount = xasprintf("%" PRId64 " GPU%s", limits->gpus, plural(limits->gpus));
    } else if (demand == RESOURCE_CPU && limits->jobs && use->n_running >= limits->jobs) {
        limit = USER_LIMIT(jobs);
        key = "running_jobs";
        amount = xasprintf("%" PRId64 " running job%s", limits->jobs, plural(limits->jobs));
    } else {
        limit = USER_LIMIT(resources) + demand * sizeof *limits->resources;
        key = demand < RESOURCE_FIRST_COUNTED ? resource_kinds[demand].name : "resources";
        amount = xstrdup(dimension_format(sched->machine, demand, limits->resources[demand]).text);
    }
    struct limit_source source =
        machine_limit_source(sched->machine, &group->user->standing, limit);
    return xasprintf("%s may have %s%s (%s.%s)", source.who, only, amount, source.place, key);
}

void limit_explain(const struct sched *sched, const struct group *group, struct reason *ret)
{
    bool by_running = find_excess(sched, group, group->user) >= 0;
    struct user use = by_running ? *group->user : with_senior(sched, group->user);
    AUTO_FREE char *limit = describe_limit(sched, group, &use, "");
    size_t dimension = MIN((size_t)find_excess(sched, group, &use), sched->n_resources);
    if (by_running && outside_explain(sched, group->user->id, NULL, dimension, limit, ret))
        return;
    if (by_running)
        reason_set(ret, REASON_USER_LIMIT, "waits for its owner's other jobs to end: %s", limit);
    else
        reason_set(ret, REASON_USER_LIMIT, "waits behind its owner's job %" PRId64 ": %s",
                   group->user->senior, limit);
}

int limit_refuse(const struct sched *sched, const struct group *group, struct error *err)
{
    static const struct user nothing;
    AUTO_FREE char *limit = describe_limit(sched, group, &nothing, "only ");
    AUTO_STRBUF struct strbuf needs = { 0 };
    needs_describe(&group->needs, &needs);
    return error_set(err, ERANGE,
                     "the job needs %s, but %s; ask for less, or ask an "
                     "administrator to raise that",
                     needs.data, limit);
}
