#include <math.h>

#include "sched/digest.h"
#include "sched/queue/private.h"

/* No job ranks as longer than this, which also stands in for a missing time limit. */
#define HORIZON_MS DAY_MS
/* Shorter runs count as this long: the differences between them are noise. */
#define SHORTEST_RUN_MS (10 * SECOND_MS)
/* How far each run moves an average. */
#define LATEST_WEIGHT (1.0 / 3)

/* With no limit to lean on, a run or two would be all that a length rests on. */
enum { RUNS_WITHOUT_LIMIT = 4 };

static double limit_of(const struct group *group)
{
    return (double)(group->needs.time_ms ?: HORIZON_MS);
}

/* Stands for the owner and the size of a job, which tell one of their programs from another. */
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

/* A limit says what the owner expects of this job and history what became of others, so the length
 * lies halfway between the two, as a ratio. */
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
