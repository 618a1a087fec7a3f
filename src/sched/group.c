#include "sched/group.h"

#include <assert.h>

#include "sched/fit.h"
#include "sched/lane.h"
#include "sched/order.h"
#include "sched/tree.h"

static void write_key(struct strbuf *key, int64_t user, int priority, const struct needs *needs)
{
    const int64_t numbers[] = {
        user,        priority,         needs->cpu_milli,      needs->mem,     needs->mem_limit,
        needs->gpus, needs->share_mem, needs->share_fraction, needs->gpu_mix, needs->time_ms,
    };
    strbuf_add(key, numbers, sizeof numbers);
    lane_filter_key(&needs->filter, key);
    for (size_t i = 0; i < needs->n_uses; i++) {
        strbuf_add(key, &needs->uses[i].amount, sizeof needs->uses[i].amount);
        strbuf_add(key, needs->uses[i].name, strlen(needs->uses[i].name) + 1);
    }
}

/* False if it uses a resource that the machine does not have. */
static bool write_demand(const struct sched *sched, const struct needs *needs, int64_t *demand)
{
    int64_t *extra = demand + sched->n_resources;
    demand[RESOURCE_CPU] = needs->cpu_milli;
    demand[RESOURCE_MEM] = needs->mem;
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

/* Puts the group where its first ready job ranks, or out of the tree if it has none. */
static void requeue(struct sched *sched, struct group *group)
{
    bool wanted = group->n_ready && group->can_fit;
    if (wanted && group->queued && group->rank.id == group->ready[0]->id)
        return;
    if (group->queued)
        tree_remove(sched, group);
    if (wanted) {
        group->rank = order_rank(group->ready[0]);
        tree_insert(sched, group);
    }
}

void group_bind(struct sched *sched, struct group *group)
{
    group->demand = xcalloc(2 * sched->n_demands, sizeof *group->demand);
    group->least = group->demand + sched->n_demands;
    lane_join(sched, group);
    group->can_fit = write_demand(sched, &group->needs, group->demand) &&
                     fit_anywhere(sched, &sched->idle, group);
    requeue(sched, group);
}

void group_unbind(struct sched *sched, struct group *group)
{
    if (group->queued)
        tree_remove(sched, group);
    lane_leave(sched, group);
    free(TAKE(group->demand));
}

static struct user *find_user(struct sched *sched, int64_t id)
{
    struct user *user = map_find_id(&sched->users, id);
    if (!user) {
        user = xcalloc(1, sizeof *user);
        user->id = id;
        map_add(&sched->users, user, &user->id, sizeof user->id);
    }
    return user;
}

struct group *group_join(struct sched *sched, int64_t user, int priority, const struct needs *needs)
{
    AUTO_STRBUF struct strbuf key = { 0 };
    write_key(&key, user, priority, needs);
    struct group *group = map_find(&sched->groups, key.data, key.length);
    if (!group) {
        group = xcalloc(1, sizeof *group);
        group->key = xmemdup(key.data, key.length);
        group->user = find_user(sched, user);
        group->priority = priority;
        needs_copy(&group->needs, needs);
        map_add(&sched->groups, group, group->key, key.length);
        group_bind(sched, group);
    }
    group->n_jobs++;
    return group;
}

void group_leave(struct sched *sched, struct group *group)
{
    if (--group->n_jobs)
        return;
    assert(!group->n_ready);
    group_unbind(sched, group);
    map_remove(&sched->groups, group);
    needs_free(&group->needs);
    free(group->ready);
    free(group->key);
    free(group);
}

static void put(struct group *group, size_t at, struct job *job)
{
    group->ready[at] = job;
    job->ready_at = (uint32_t)at + 1;
}

/* Fills the hole at `at` in the heap with `job`, moving it up or down to its place. */
static void settle(struct group *group, size_t at, struct job *job)
{
    struct job **heap = group->ready;
    for (; at > 0 && heap[(at - 1) / 2]->id > job->id; at = (at - 1) / 2)
        put(group, at, heap[(at - 1) / 2]);
    for (size_t child; (child = 2 * at + 1) < group->n_ready; at = child) {
        child += child + 1 < group->n_ready && heap[child + 1]->id < heap[child]->id;
        if (heap[child]->id > job->id)
            break;
        put(group, at, heap[child]);
    }
    put(group, at, job);
}

void group_set_ready(struct sched *sched, struct job *job, bool ready)
{
    struct group *group = job->group;
    if (ready == (job->ready_at != 0))
        return;
    if (ready) {
        APPEND(group->ready, group->n_ready) = job;
        settle(group, group->n_ready - 1, job);
    } else {
        struct job *last = group->ready[--group->n_ready];
        if (last != job)
            settle(group, job->ready_at - 1, last);
        job->ready_at = 0;
    }
    requeue(sched, group);
}
