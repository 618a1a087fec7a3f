#include "tools/simulate/replay.h"

#include <inttypes.h>
#include <stdio.h>

#include "sched/sched.h"
#include "tools/simulate/endings.h"
#include "ui/term/term.h"

/* Shorter jobs count as this long, lest a brief wait for a tiny job swamp the mean. */
#define SLOWDOWN_BOUND_MS (10 * SECOND_MS)

/* Longer than any replay, and still far from overflowing. */
#define FOR_EVER_MS (INT64_MAX / 4)

/* A job's id is its position in the log, from 1. */
struct replay {
    const struct swf_log *log;
    bool as_gpus;
    struct replay_result *result;
    struct sched *sched;
    struct endings endings;
    int64_t now, wake_at;
    size_t submitted, ended;
    double slowdown_sum, work_ms;
};

static void replay_free(struct replay *replay)
{
    sched_free(replay->sched);
    endings_free(&replay->endings);
}

/* With cards, there is also a CPU for each. */
static struct sched *new_scheduler(int64_t processors, const struct request *request)
{
    struct sched_settings settings = SCHED_DEFAULTS;
    if (request->policy != POLICY_DEFAULT) {
        settings.order_by_arrival = true;
        settings.timing.patience_ms = request->policy == POLICY_GREEDY ? FOR_EVER_MS : 0;
        settings.timing.max_drain_ms = FOR_EVER_MS;
        settings.no_backfill = request->policy == POLICY_FCFS;
    }
    struct machine *machine = xcalloc(1, sizeof *machine);
    for (int i = 0; request->as_gpus && i < processors; i++) {
        struct card card = { .index = i, .name = "GPU" };
        snprintf(card.uuid, sizeof card.uuid, "GPU-%d", i);
        APPEND(machine->cards, machine->n_cards) = card;
    }
    APPEND(machine->nodes, machine->n_nodes) =
        (struct node){ .cpu_milli = processors * 1000, .n_cards = machine->n_cards };
    return sched_new(machine, &settings);
}

static void add_wait(struct waits *waits, int64_t ms)
{
    waits->jobs++;
    waits->sum_ms += (double)ms;
    waits->max_ms = MAX(waits->max_ms, ms);
}

static struct waits *waits_of(struct replay_result *result, int64_t user)
{
    struct user_waits *found = map_find_id(&result->users, user);
    if (!found) {
        found = xcalloc(1, sizeof *found);
        found->user = user;
        map_add(&result->users, found, &found->user, sizeof user);
    }
    return &found->waits;
}

void replay_result_free(struct replay_result *result)
{
    MAP_FOREACH(struct user_waits, user, &result->users) {
        map_remove(&result->users, user);
        free(user);
    }
}

static void note_start(struct replay *replay, int64_t id)
{
    const struct swf_job *job = &replay->log->jobs[id - 1];
    int64_t wait_ms = replay->now - job->submit_ms;
    double slowdown = (double)(wait_ms + job->run_ms) / (double)MAX(job->run_ms, SLOWDOWN_BOUND_MS);
    replay->slowdown_sum += MAX(1, slowdown);
    add_wait(&replay->result->all, wait_ms);
    add_wait(waits_of(replay->result, job->user), wait_ms);
    if (job->processors >= LARGE_PROCESSORS)
        add_wait(&replay->result->large, wait_ms);
    replay->work_ms += (double)job->processors * (double)job->run_ms;
    endings_add(&replay->endings, (struct ending){ replay->now + job->run_ms, job->line, id });
}

static int apply(struct replay *replay, struct sched_event event, struct error *err)
{
    struct actions actions;
    if (sched_apply(replay->sched, &event, replay->now, &actions, err) < 0)
        return error_prefix(err, "the scheduler refused an event of the log");
    for (size_t i = 0; i < actions.count; i++) {
        const struct action *action = &actions.items[i];
        if (action->kind == ACTION_START)
            note_start(replay, action->id);
        if (action->kind == ACTION_WAKE)
            replay->wake_at = MAX(action->time, replay->now);
    }
    return 0;
}

static int64_t next_submit_time(const struct replay *replay)
{
    const struct swf_log *log = replay->log;
    return replay->submitted < log->n_jobs ? log->jobs[replay->submitted].submit_ms : NEVER;
}

static int submit_next(struct replay *replay, struct error *err)
{
    const struct swf_job *logged = &replay->log->jobs[replay->submitted++];
    struct needs needs = {
        .cpu_milli = logged->processors * 1000,
        .cpus_given = true,
        .gpus = replay->as_gpus ? logged->processors : 0,
        .time_ms = logged->limit_ms,
    };
    struct sched_job job = {
        .id = (int64_t)replay->submitted,
        .user = logged->user,
        .needs = &needs,
        .submitted_at = replay->now,
    };
    waits_of(replay->result, logged->user);
    return apply(replay, (struct sched_event){ EVENT_SUBMIT, .job = &job }, err);
}

static int end_next(struct replay *replay, struct error *err)
{
    struct outcome outcome = OUTCOME_UNKNOWN;
    outcome.exit_code = 0;
    outcome.ended_at = replay->now;
    replay->ended++;
    int64_t id = endings_take(&replay->endings).id;
    return apply(replay, (struct sched_event){ EVENT_ENDED, id, .outcome = &outcome }, err);
}

/* Moves the clock to the next moment at which anything happens, and handles all that does. */
static int step(struct replay *replay, struct error *err)
{
    int64_t next_event = MIN(endings_next_time(&replay->endings), next_submit_time(replay));
    replay->now = MIN(next_event, replay->wake_at);
    if (replay->now == NEVER)
        return error_set(err, EDEADLK, LEFT_WAITING, replay->submitted - replay->ended);
    while (endings_next_time(&replay->endings) == replay->now)
        if (end_next(replay, err) < 0)
            return error_result(err);
    while (next_submit_time(replay) == replay->now)
        if (submit_next(replay, err) < 0)
            return error_result(err);
    return apply(replay, (struct sched_event){ .kind = EVENT_PASS }, err);
}

int replay_log(const struct swf_log *log, const struct request *request, struct replay_result *ret,
               struct error *err)
{
    if (request->as_gpus && log->processors > CARDS_MAX)
        return error_set(err, E2BIG,
                         "%s has %" PRId64 " processors, but a machine has at most %d "
                         "GPUs; leave out --as gpus",
                         request->swf, log->processors, CARDS_MAX);
    AUTO(replay_free) struct replay replay = { log, request->as_gpus, ret, .wake_at = NEVER };
    replay.sched = new_scheduler(log->processors, request);
    AUTO(progress_end) struct progress progress = progress_start(log->n_jobs, "jobs");
    while (replay.ended < log->n_jobs) {
        if (step(&replay, err) < 0)
            return error_result(err);
        progress_update(&progress, replay.ended);
    }
    double span_ms = (double)(replay.now - log->jobs[0].submit_ms);
    ret->mean_bounded_slowdown = replay.slowdown_sum / (double)log->n_jobs;
    ret->utilisation = replay.work_ms / ((double)log->processors * span_ms);
    return 0;
}
