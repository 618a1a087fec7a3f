/* Groups: jobs with the same owner, priority and needs, which wait as one. */
#include <utlist.h>

#include "sched/queue/private.h"

bool group_same_room(const struct group *a, const struct group *b)
{
    AUTO_STRBUF struct strbuf left = { 0 };
    AUTO_STRBUF struct strbuf right = { 0 };
    needs_room_key(&a->needs, &left);
    needs_room_key(&b->needs, &right);
    return left.length == right.length && memcmp(left.data, right.data, left.length) == 0;
}

static bool may_get_unified_card(const struct sched *sched, const struct lane *lane)
{
    for (size_t i = 0; i < sched->machine->n_cards; i++)
        if (lane->cards[i] && sched->machine->cards[i].unified)
            return true;
    return false;
}

/* False if it uses a resource that the machine does not have. */
static bool write_demand(const struct sched *sched, const struct group *group)
{
    const struct needs *needs = &group->needs;
    int64_t *demand = group->demand;
    int64_t *extra = demand + sched->n_resources;
    for (size_t resource = 0; resource < RESOURCE_FIRST_COUNTED; resource++)
        demand[resource] = needs_amount(needs, resource);
    if (needs->share_mem && may_get_unified_card(sched, group->lane))
        demand[RESOURCE_MEM] += needs->share_mem;
    demand[sched->n_demands + KEY_TIME_LIMIT] = needs->time_ms ?: NEVER;
    extra[DEMAND_CARDS] = needs_share(needs) ? 0 : needs->gpus;
    extra[DEMAND_SHARE_MEM] = needs->share_mem;
    extra[DEMAND_SHARE_FRACTION] = needs->share_fraction;
    bool known = true;
    for (size_t i = 0; i < needs->n_uses; i++) {
        ssize_t at = machine_find_counted(sched->machine, needs->uses[i].name);
        if (at >= 0)
            demand[RESOURCE_FIRST_COUNTED + at] = needs->uses[i].amount;
        known &= at >= 0;
    }
    return known;
}

/* Unless it is configured, seniority comes after this or twice the job's time limit. Long jobs wait
 * behind long jobs, and forcing the machine to drain for each would idle it for days. */
#define LEAST_SENIORITY_MS (2 * DAY_MS)

/* When the group may reserve, and when it becomes senior. A job's wait counts only from when it
 * became the group's first, so a sweep whose jobs keep starting reserves nothing. Nor does a
 * long sweep become senior, and so shut out other users, while it is being served. */
static void find_ages(const struct sched *sched, const struct group *group,
                      int64_t *ret_may_reserve_at, int64_t *ret_senior_at)
{
    const struct timing *timing = &sched->settings.timing;
    int64_t waiting_since = group->ready.jobs[0]->ready_since;
    int64_t first_since = order_waiting_since(group);
    int64_t seniority_ms =
        timing->seniority_ms ?: MAX(LEAST_SENIORITY_MS, 2 * group_nominal_limit(group));
    *ret_senior_at = (group->n_running ? first_since : waiting_since) + seniority_ms;
    if (group->traits.next)
        *ret_senior_at = INT64_MIN;
    if (group->traits.speculative || sched->settings.order_by_arrival)
        *ret_senior_at = NEVER;
    *ret_may_reserve_at =
        group->traits.speculative ? NEVER : MIN(first_since + timing->patience_ms, *ret_senior_at);
}

static void count_in_lane(struct group *group, size_t count)
{
    group->lane->n_ready += count - group->n_counted;
    group->n_counted = count;
}

/* A senior group that a repeating booking shuts out stays in its lane. It needs a reservation for
 * after the booking, or long jobs could take its room each time. */
static bool awaits_opening(const struct sched *sched, const struct group *group)
{
    int64_t may_reserve_at, senior_at;
    if (!group->ready.count || !group->needs.time_ms)
        return false;
    find_ages(sched, group, &may_reserve_at, &senior_at);
    return senior_at <= sched->now && agenda_shuts_out_again(sched, group);
}

void group_requeue(struct sched *sched, struct group *group)
{
    bool competes = group->can_run && !group->room &&
                    (!group_is_shut_out(sched, group) || awaits_opening(sched, group));
    quota_tally_waiting(sched, group,
                        competes && !group->traits.speculative ? group->ready.count : 0);
    /* An outdated job must neither start from this group nor be overtaken within it. */
    if (!group->ready.count || !competes || job_is_outdated(sched, group->ready.jobs[0])) {
        if (group->queued)
            tree_remove(sched, group);
        count_in_lane(group, 0);
        return;
    }
    count_in_lane(group, group->ready.count);
    int64_t may_reserve_at, senior_at, *keys = group->demand + sched->n_demands;
    find_ages(sched, group, &may_reserve_at, &senior_at);
    struct rank rank = order_rank(sched, group->ready.jobs[0]);
    rank.senior_since = senior_at <= sched->now ? senior_at : NEVER;
    int64_t due = may_reserve_at > sched->now ? may_reserve_at
                  : senior_at > sched->now    ? senior_at
                                              : NEVER;
    if (group->last_start != NEVER && !group_is_shut_out(sched, group))
        due = MIN(due, group->last_start + 1);
    if (group->queued && due == keys[KEY_DUE] && keys[KEY_LIKELY] == group->likely_ms &&
        memcmp(&rank, &group->rank, sizeof rank) == 0)
        return;
    if (group->queued)
        tree_remove(sched, group);
    group->rank = rank;
    keys[KEY_TOO_YOUNG] = may_reserve_at > sched->now;
    keys[KEY_DUE] = due;
    keys[KEY_LIKELY] = group->likely_ms;
    tree_insert(sched, group);
}

/* An expectation is only a guess, and so never makes a job too large to run. */
static int64_t bounded_expectation(const struct sched *sched, const struct group *group)
{
    int64_t most = 0;
    for (size_t node = group->lane->first_node;
         group->traits.expected_mem && node < group->lane->end_node; node++)
        if (fit_on_node(sched, &sched->place->idle, group, node))
            most = MAX(most, sched->machine->nodes[node].mem);
    return MIN(group->traits.expected_mem, most);
}

static bool can_run(const struct sched *sched, const struct group *group)
{
    return group->can_fit && !needs_are_remote(&group->needs) && !group->user->unknown &&
           !group->user->suspended && !group->user->throttled &&
           (!sched->drains.count || fit_anywhere(sched, &sched->place->drained, group));
}

static struct room *find_room(const struct sched *sched, const struct needs *needs)
{
    struct room *room = needs_are_remote(needs) ? NULL : room_find(sched, needs->booking);
    return room && !room->booking.maintenance && room->period.from != NEVER ? room : NULL;
}

static void find_fit(const struct sched *sched, struct group *group, bool resources_are_known)
{
    group->room = find_room(sched, &group->needs);
    group->can_fit = resources_are_known && fit_anywhere(sched, &sched->place->idle, group) &&
                     (!group->room || room_could_hold(sched, group->room, group)) &&
                     (room_exempts_until(group->room) ||
                      (limit_ever_allows(sched, group) && quota_ever_allows(sched, group)));
    group->can_fit |= needs_are_remote(&group->needs); /* which never joins the search for room */
}

static void find_last_start(const struct sched *sched, struct group *group)
{
    const struct step *step = group->room ? NULL : agenda_barrier(sched, group);
    group->last_start = !step ? NEVER
                        : step->at == INT64_MIN || !group->needs.time_ms
                            ? INT64_MIN
                            : step->at - end_of_job(sched, group, 0);
}

static void group_bind(struct sched *sched, struct group *group)
{
    group->demand = xcalloc(2 * sched->n_keys, sizeof *group->demand);
    group->least = group->demand + sched->n_keys;
    group->demand[sched->n_demands + KEY_PRIORITY] = group->traits.priority;
    group->branch = quota_branch_of(sched, group->needs.project);
    lane_join(sched, group);
    find_fit(sched, group, write_demand(sched, group));
    quota_size_group(sched, group);
    group->demand[sched->n_resources + DEMAND_EXPECTED_MEM] = bounded_expectation(sched, group);
    group->can_run = can_run(sched, group);
    find_last_start(sched, group);
    group_requeue(sched, group);
}

void queue_heed_bookings(struct sched *sched)
{
    MAP_FOREACH(struct group, group, &own(sched)->groups) {
        if (group->needs.booking) {
            find_fit(sched, group, write_demand(sched, group));
            group->can_run = can_run(sched, group);
        }
        find_last_start(sched, group);
        group_requeue(sched, group);
    }
}

void queue_charge_owners(struct sched *sched, const struct run *run, int sign)
{
    if (run_is_exempt(run))
        return;
    limit_charge(sched, run, sign);
    quota_charge(sched, run, sign);
}

bool queue_owners_allow(const struct sched *sched, const struct group *group)
{
    return limit_allows(sched, group) && quota_allows(sched, group, TIER_BORROWING);
}

bool queue_owners_allow_run(struct sched *sched, const struct run *run)
{
    queue_charge_owners(sched, run, -1);
    bool allowed = queue_owners_allow(sched, run->job->group);
    queue_charge_owners(sched, run, +1);
    return allowed;
}

static void group_unbind(struct sched *sched, struct group *group)
{
    if (group->queued)
        tree_remove(sched, group);
    quota_tally_waiting(sched, group, 0);
    count_in_lane(group, 0);
    lane_leave(sched, group);
    free(TAKE(group->wants));
    free(TAKE(group->demand));
}

struct queue_state *queue_new(void)
{
    return xmemdup(&(struct queue_state){ .early.kind = HEAP_BY_BEGIN_TIME },
                   sizeof(struct queue_state));
}

void queue_free(struct sched *sched)
{
    struct queue_state *queue = own(sched);
    assert(!map_count(&queue->groups) && !map_count(&queue->batches) &&
           !map_count(&queue->barriers) && !queue->notices);
    MAP_FOREACH(struct user, user, &queue->users) {
        map_remove(&queue->users, user);
        standing_free(&user->standing);
        free(user);
    }
    policy_forget(sched);
    history_free(sched);
    free(queue->to_recheck.ids);
    free(queue->doomed.ids);
    free(queue->early.jobs);
    free(queue->changed_similar.ids);
    free(queue->outbound.ids);
    free(queue);
}

void queue_bind(struct sched *sched)
{
    own(sched)->competitors = xcalloc(sched->machine->quotas.n_nodes, sizeof(struct competitors));
    limit_bind(sched);
    MAP_FOREACH(struct group, group, &own(sched)->groups)
        group_bind(sched, group);
}

void queue_unbind(struct sched *sched)
{
    MAP_FOREACH(struct group, group, &own(sched)->groups)
        group_unbind(sched, group);
    assert(!map_count(&own(sched)->lanes) && !own(sched)->waiting_lanes);
    MAP_FOREACH(struct member, member, &own(sched)->members) {
        map_remove(&own(sched)->members, member);
        free(member);
    }
    free(TAKE(own(sched)->competitors));
}

struct user *user_find(struct sched *sched, int64_t id)
{
    struct user *user = map_find_id(&own(sched)->users, id);
    if (!user) {
        user = xcalloc(1, sizeof *user);
        user->id = id;
        user->limits = sched->settings.per_user;
        map_add(&own(sched)->users, user, &user->id, sizeof user->id);
    }
    return user;
}

void group_block_owner(struct sched *sched, const struct sched_event *event)
{
    struct user *user = user_find(sched, event->id);
    if (event->kind == EVENT_OWNER)
        user->unknown = event->unknown;
    else if (event->kind == EVENT_THROTTLE)
        user->throttled = event->suspended;
    else
        user->suspended = event->suspended;
    for (struct group *group = user->groups; group; group = group->user_next) {
        group->can_run = can_run(sched, group);
        group_requeue(sched, group);
    }
}

struct group *group_join(struct sched *sched, struct group_traits traits, const struct needs *needs)
{
    const int64_t numbers[] = { traits.user,        traits.priority,        traits.next,
                                traits.offer,       traits.non_preemptible, traits.speculative,
                                needs->time_ms,     needs->cpus_given,      traits.backing_off,
                                traits.expected_mem };
    AUTO_STRBUF struct strbuf key = { 0 };
    strbuf_add(&key, numbers, sizeof numbers);
    needs_room_key(needs, &key);
    struct group *group = map_find(&own(sched)->groups, key.data, key.length);
    if (!group) {
        group = xcalloc(1, sizeof *group);
        group->key = xmemdup(key.data, key.length);
        group->user = user_find(sched, traits.user);
        group->traits = traits;
        group->project = recent_find_project(sched, needs->project);
        needs_copy(&group->needs, needs);
        DL_APPEND2(group->user->groups, group, user_prev, user_next);
        if (needs->booking)
            DL_APPEND2(own(sched)->with_booking, group, booking_prev, booking_next);
        history_join(sched, group);
        map_add(&own(sched)->groups, group, group->key, key.length);
        group_bind(sched, group);
    }
    group->n_jobs++;
    return group;
}

void group_leave(struct sched *sched, struct group *group)
{
    assert(group->n_jobs > 0);
    if (--group->n_jobs)
        return;
    assert(!group->ready.count && !group->n_running);
    group_unbind(sched, group);
    map_remove(&own(sched)->groups, group);
    DL_DELETE2(group->user->groups, group, user_prev, user_next);
    if (group->needs.booking)
        DL_DELETE2(own(sched)->with_booking, group, booking_prev, booking_next);
    needs_free(&group->needs);
    free(group->ready.jobs);
    free(group->key);
    free(group);
}

void group_set_ready(struct sched *sched, struct job *job, bool ready)
{
    struct group *group = job->group;
    if (ready == heap_has(&group->ready, job))
        return;
    if (ready && needs_are_remote(&group->needs))
        fifo_push(&own(sched)->outbound, job->id);
    if (ready)
        heap_add(&group->ready, job);
    else
        heap_remove(&group->ready, job);
    group_requeue(sched, group);
}

struct job *queue_take_outbound(struct sched *sched, size_t *budget)
{
    for (; *budget && fifo_count(&own(sched)->outbound); --*budget) {
        struct job *job = jobs_find(sched, fifo_pop(&own(sched)->outbound));
        if (job && needs_are_remote(&job->group->needs) && heap_has(&job->group->ready, job)) {
            --*budget;
            return job;
        }
    }
    return NULL;
}

void group_charge(struct sched *sched, const struct run *run, int sign)
{
    struct group *group = run->job->group;
    group->n_running += (size_t)sign;
    group->user->n_inside += run->room ? sign : 0;
    group->served_at = MAX(group->served_at, run->started_at);
    group_requeue(sched, group);
}

bool queue_age_groups(struct sched *sched)
{
    size_t budget = SLICE_JOBS;
    int64_t due[VECTOR_MAX];
    tree_no_bounds(sched, due);
    due[sched->n_demands + KEY_DUE] = sched->now;
    MAP_FOREACH(struct lane, lane, &own(sched)->lanes)
        for (struct group *group; budget && (group = tree_first_within(sched, lane, due)); budget--)
            group_requeue(sched, group);
    return budget > 0;
}
