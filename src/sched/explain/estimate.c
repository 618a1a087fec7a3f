/* A waiting job's estimated start: when running jobs are expected to have made room, plus the time
 * that the waiting jobs before it need of what it lacks. Jobs that are yet to come are left out. */
#include "sched/explain/explain.h"

/* These bound the cost of one estimate; what lies beyond is taken to be alike. */
enum { GROUPS_IN_A_LANE = 16, JOBS_IN_A_GROUP = 256 };

/* The age of a job with no history and no time limit says something only from here on. */
#define LEAST_AGE_MS (10 * MINUTE_MS)

struct estimate {
    const struct sched *sched;
    const struct job *job;
    size_t node, lack;
    int64_t capacity;   /* of what it lacks */
    int64_t typical_ms; /* for jobs of which nothing is known: the mean of those that run */
};

static int64_t wanted_by(const struct estimate *estimate, const struct group *group)
{
    const struct sched *sched = estimate->sched;
    if (estimate->lack < sched->n_resources)
        return group->demand[estimate->lack];
    const struct node *node = &sched->machine->nodes[estimate->node];
    const struct card *card = &sched->machine->cards[node->first_card];
    return needs_share(&group->needs)
               ? card_amount_fraction(card, place_amount_of_card(&group->needs, card))
               : group->needs.gpus * WHOLE_CARD;
}

static int64_t capacity_of(const struct sched *sched, const struct lane *lane, size_t lack)
{
    int64_t total = 0;
    for (size_t at = lane->first_node; at < lane->end_node; at++) {
        if (lane_is_barred(lane, at))
            continue;
        const struct node *node = &sched->machine->nodes[at];
        for (size_t i = 0; lack == sched->n_resources && i < node->n_cards; i++)
            total += lane->cards[node->first_card + i] ? WHOLE_CARD : 0;
        if (lack < sched->n_resources)
            total = (lack < NODE_RESOURCES ? total : 0) +
                    ledger_free_amount(sched, &sched->place->drained, at, lack);
    }
    return MAX(total, 1);
}

/* How long that many of the group's jobs would take if they had it all. */
static double work_ms(const struct estimate *estimate, const struct group *group, size_t count)
{
    int64_t at_once = MAX(1, estimate->capacity / MAX(wanted_by(estimate, group), 1));
    return (double)count * (double)(history_expected(group) ?: estimate->typical_ms) /
           (double)at_once;
}

/* Counts a heap's jobs with a lower id, from one of its places down, up to *budget. */
static size_t count_lower(const struct heap *heap, size_t at, int64_t id, size_t *budget)
{
    if (at >= heap->count || heap->jobs[at]->id >= id || !*budget)
        return 0;
    --*budget;
    size_t left = count_lower(heap, 2 * at + 1, id, budget);
    return 1 + left + count_lower(heap, 2 * at + 2, id, budget);
}

static size_t place_in_group(const struct job *job)
{
    const struct heap *heap = &job->group->ready;
    size_t budget = JOBS_IN_A_GROUP, count = count_lower(heap, 0, job->id, &budget);
    return budget ? count : MIN(heap->count - 1, (size_t)(job->id - heap->jobs[0]->id));
}

/* The work of the lane's other groups that rank before the job. */
static double work_before(const struct estimate *estimate, const struct lane *lane)
{
    const struct sched *sched = estimate->sched;
    const struct group *own = estimate->job->group, *group = NULL;
    struct contender ours = order_contender(own, TIER_WITHIN);
    double sum = 0;
    size_t counted = 0;
    for (int i = 0; i < GROUPS_IN_A_LANE; i++) {
        group = tree_next(sched, lane, group);
        if (!group)
            return sum;
        struct contender theirs = order_contender(group, TIER_WITHIN);
        if (group == own || !order_before(sched, &theirs, &ours))
            return sum;
        sum += reserve_find(sched, group->rank.id)
                   ? work_ms(estimate, group, group->ready.count - 1)
                   : work_ms(estimate, group, group->ready.count);
        counted += group->ready.count;
    }
    size_t older = (size_t)MAX(0, estimate->job->id - group->rank.id - 1);
    return sum + work_ms(estimate, group, MIN(lane->n_ready - counted, older));
}

static double work_in_line(const struct estimate *estimate)
{
    const struct sched *sched = estimate->sched;
    const struct group *group = estimate->job->group;
    double own = work_ms(estimate, group, place_in_group(estimate->job)), sum = own;
    for (size_t i = 0; i < sched->calendar->n_reservations; i++) {
        const struct job *holder = jobs_find(sched, sched->calendar->reservations[i].id);
        if (holder == estimate->job)
            return sum - own;
        if (holder && holder->group != group && holder->group->queued &&
            lanes_compete(sched, group->lane, estimate->lack, holder->group->lane))
            sum += work_ms(estimate, holder->group, 1);
    }
    for (const struct lane *lane = sched->queue->waiting_lanes; lane; lane = lane->next) {
        if (!lanes_compete(sched, group->lane, estimate->lack, lane))
            continue;
        double work = work_before(estimate, lane);
        /* Another user gets a few turns first, and from then on an equal share. */
        double turn_ms = (double)(history_expected(lane->root) ?: estimate->typical_ms);
        sum += lane->user == group->user ? work
                                         : MIN(work, (double)turns_allowed(group) * turn_ms + own);
    }
    return sum;
}

static int64_t typical_length(const struct sched *sched, int64_t now)
{
    int64_t sum = 0, count = 0;
    for (const struct run *run = sched->place->runs; run; run = run->next, count++)
        sum += attempt_run_ms(run->started_at, run->interruption, now) +
               history_time_left(run, now, 0);
    return sum / MAX(count, 1);
}

int64_t estimate_start(const struct sched *sched, const struct job *job, size_t node,
                       const struct reservation *behind, int64_t now)
{
    const struct job *holder = behind ? jobs_find(sched, behind->id) : NULL;
    int64_t room_ms = outlook_by_history(sched, (holder ?: job)->group, now, NEVER, LEAST_AGE_MS);
    if (room_ms == NEVER || !job->group->queued)
        return NEVER;
    size_t lack = behind ? behind->lack : outlook_lack(sched, job->group, node, NULL);
    if (lack == sched->n_resources && !job->group->needs.gpus)
        lack = RESOURCE_CPU;
    struct estimate estimate = { sched,
                                 job,
                                 node,
                                 lack,
                                 capacity_of(sched, job->group->lane, lack),
                                 typical_length(sched, now) };
    return now + room_ms + (int64_t)MIN(work_in_line(&estimate), (double)SPAN_LIMIT_MS);
}
