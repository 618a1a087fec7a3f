/* How long a job is likely to run, from how long its owner's earlier jobs did. Only the order of
 * jobs uses this. Reservations go by time limits, which are enforced. */
#include <math.h>

#include "sched/digest.h"
#include "sched/queue/private.h"

/* No job ranks as longer than this, which also stands in for a missing time limit. */
#define HORIZON_MS DAY_MS
/* Shorter runs count as this long: the differences between them are noise. */
#define SHORTEST_RUN_MS (10 * SECOND_MS)
/* How far each run moves an average. */
#define LATEST_WEIGHT (1.0 / 3)

/* With no time limit the estimate rests on history alone, so it needs a few runs first. */
enum { RUNS_WITHOUT_LIMIT = 4 };

static double limit_of(const struct group *group)
{
    return (double)(group->needs.time_ms ?: HORIZON_MS);
}

/* A digest of the owner and the job's size, which roughly tells their programs apart. */
static uint64_t digest_of(const struct group *group)
{
    const struct needs *needs = &group->needs;
    const int64_t traits[] = { group->user->id, needs->time_ms,        needs->cpu_milli, needs->mem,
                               needs->gpus,     needs->share_fraction, needs->share_mem };
    uint64_t digest = 0;
    for (size_t i = 0; i < COUNT_OF(traits); i++)
        digest = digest_add(digest, traits[i]);
    return digest;
}

static struct runtime_average *record_of_owner(const struct group *group)
{
    return group->needs.time_ms ? &group->user->with_limit : &group->user->without_limit;
}

/* The estimate is the geometric mean of the time limit and what history predicts. */
int64_t estimate_length(const struct sched *sched, const struct group *group)
{
    uint64_t digest = digest_of(group);
    const struct history_slot *slot = &sched->queue->history[digest % HISTORY_SLOTS];
    const struct runtime_average *record =
        slot->digest == digest ? &slot->record : record_of_owner(group);
    if (!group->needs.time_ms && record_of_owner(group)->runs < RUNS_WITHOUT_LIMIT)
        return HORIZON_MS;
    return llround(MIN(limit_of(group) * exp(record->log_part_used / 2), (double)HORIZON_MS));
}

static void follow(struct runtime_average *record, double log_part_used)
{
    record->log_part_used +=
        (log_part_used - record->log_part_used) * (record->runs ? LATEST_WEIGHT : 1);
    record->runs = MIN(record->runs + 1, RUNS_WITHOUT_LIMIT);
}

void estimate_note_end(struct sched *sched, const struct run *run)
{
    struct group *group = run->job->group;
    int64_t ran_ms = attempt_run_ms(run->started_at, run->interruption, sched->now);
    double log_part_used = log(MIN((double)MAX(ran_ms, SHORTEST_RUN_MS) / limit_of(group), 1));
    uint64_t digest = digest_of(group);
    struct history_slot *slot = &own(sched)->history[digest % HISTORY_SLOTS];
    if (slot->digest != digest)
        *slot = (struct history_slot){ .digest = digest };
    follow(&slot->record, log_part_used);
    follow(record_of_owner(group), log_part_used);
    group->length_ms = estimate_length(sched, group);
}
