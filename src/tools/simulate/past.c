#include "tools/simulate/past.h"

#include "sched/sched.h"
#include "tools/simulate/endings.h"
#include "ui/term/term.h"

static int64_t number_at(const json_t *row, size_t position)
{
    return json_integer_value(json_array_get(row, position));
}

static int compare_jobs(const void *left, const void *right)
{
    const struct past_job *a = left, *b = right;
    return a->ready_at != b->ready_at ? (a->ready_at > b->ready_at ? 1 : -1)
                                      : (a->id > b->id) - (a->id < b->id);
}

int past_read(const json_t *json, struct past *ret, struct error *err)
{
    enum { ID, SUBMISSION, KIND, READY, RUN, WAITED };
    size_t i;
    const json_t *item;
    json_array_foreach(json_object_get(json, "kinds"), i, item) {
        APPEND(ret->kinds, ret->n_kinds) =
            (struct past_kind){ json_get_text(item, "user"), json_get_int(item, "uid"),
                                json_get_int(item, "max_running"),
                                (int)json_get_int(item, "priority"),
                                .attached = json_get_bool(item, "attached") };
        if (needs_from_json(json_object_get(item, "needs"), &ret->kinds[i].needs, err) < 0)
            return error_result(err);
    }
    json_array_foreach(json_object_get(json, "jobs"), i, item)
        if ((size_t)number_at(item, KIND) < ret->n_kinds)
            APPEND(ret->jobs, ret->n_jobs) = (struct past_job){ number_at(item, ID),
                                                                number_at(item, SUBMISSION),
                                                                &ret->kinds[number_at(item, KIND)],
                                                                number_at(item, READY),
                                                                number_at(item, RUN),
                                                                number_at(item, WAITED) };
    if (ret->n_jobs > 1)
        qsort(ret->jobs, ret->n_jobs, sizeof *ret->jobs, compare_jobs);
    ret->cut = json_get_bool(json, "cut");
    return 0;
}

void past_free(struct past *past)
{
    for (size_t i = 0; i < past->n_kinds; i++) {
        free(past->kinds[i].user);
        needs_free(&past->kinds[i].needs);
    }
    free(past->kinds);
    free(past->jobs);
}

/* Of a job's present attempt. */
struct attempt {
    int64_t started_at;
    size_t generation; /* counts its changes; an ending from before the last is void */
    bool evicted;
};

/* A job's id is its position, from 1. */
struct replay {
    const struct past *past;
    char *const *projects;
    struct sched *sched;
    struct attempt *attempts;
    struct job_result *results;
    struct endings endings;
    int64_t now, wake_at;
    size_t submitted, ended;
};

static void replay_free(struct replay *replay)
{
    sched_free(replay->sched);
    endings_free(&replay->endings);
    free(replay->attempts);
}

/* One that is evicted exits at once, and begins again from nothing. */
static void follow(struct replay *replay, const struct action *action)
{
    struct attempt *attempt = &replay->attempts[action->id - 1];
    if (action->kind == ACTION_START)
        *attempt = (struct attempt){ replay->now, attempt->generation, false };
    attempt->evicted = action->kind == ACTION_EVICT;
    attempt->generation++;
    replay->results[action->id - 1].preemptions +=
        action->kind == ACTION_EVICT || action->kind == ACTION_PAUSE;
    int64_t ends_at = attempt->started_at + action->interruption.paused_ms +
                      replay->past->jobs[action->id - 1].run_ms;
    if (action->kind != ACTION_PAUSE)
        endings_add(&replay->endings,
                    (struct ending){ attempt->evicted ? replay->now : MAX(ends_at, replay->now),
                                     attempt->generation, action->id });
}

static int apply(struct replay *replay, struct sched_event event)
{
    struct actions actions;
    struct error ignored;
    int result = sched_apply(replay->sched, &event, replay->now, &actions, &ignored);
    for (const struct action *it = actions.items; it != actions.items + actions.count; it++) {
        if (it->kind == ACTION_WAKE)
            replay->wake_at = MAX(it->time, replay->now);
        if (it->kind == ACTION_START || it->kind == ACTION_EVICT || it->kind == ACTION_PAUSE ||
            it->kind == ACTION_RESUME)
            follow(replay, it);
    }
    return result;
}

static void submit_next(struct replay *replay)
{
    const struct past_job *past = &replay->past->jobs[replay->submitted++];
    struct needs needs = past->kind->needs;
    needs.project = replay->projects[past->kind - replay->past->kinds];
    if (past->kind->attached && !needs.preemption)
        needs.preemption = PREEMPTION_FORBIDDEN;
    struct sched_job job = {
        .id = (int64_t)replay->submitted,
        .user = past->kind->uid,
        .priority = past->kind->priority,
        .needs = &needs,
        .submitted_at = replay->now,
        .rules = &(struct rules){ .max_running = past->kind->max_running },
        .submission = past->submission,
    };
    bool refused = apply(replay, (struct sched_event){ EVENT_SUBMIT, .job = &job }) < 0;
    replay->results[job.id - 1] = (struct job_result){ -1, 0 };
    replay->ended += refused;
}

static void end_next(struct replay *replay)
{
    struct ending ending = endings_take(&replay->endings);
    const struct attempt *attempt = &replay->attempts[ending.id - 1];
    const struct past_job *past = &replay->past->jobs[ending.id - 1];
    if (ending.line != attempt->generation)
        return;
    struct outcome outcome = { .reason.code = attempt->evicted ? REASON_PREEMPTED : REASON_NONE,
                               .ended_at = replay->now };
    replay->ended += !attempt->evicted;
    replay->results[ending.id - 1].waited_ms = MAX(0, replay->now - past->ready_at - past->run_ms);
    apply(replay, (struct sched_event){ EVENT_ENDED, ending.id, .outcome = &outcome });
}

static int64_t next_ready_time(const struct replay *replay)
{
    return replay->submitted < replay->past->n_jobs ? replay->past->jobs[replay->submitted].ready_at
                                                    : NEVER;
}

int past_replay(const struct past *past, char *const *projects, struct machine *machine,
                struct sched_settings settings, struct job_result *ret, struct error *err)
{
    AUTO(replay_free)
    struct replay replay = { past,
                             projects,
                             sched_new(machine, &settings),
                             xcalloc(past->n_jobs, sizeof(struct attempt)),
                             ret,
                             .wake_at = NEVER };
    AUTO(progress_end) struct progress progress = progress_start(past->n_jobs, "jobs");
    while (replay.ended < past->n_jobs) {
        replay.now =
            MIN(MIN(endings_next_time(&replay.endings), next_ready_time(&replay)), replay.wake_at);
        if (replay.now == NEVER)
            return error_set(err, EDEADLK, LEFT_WAITING, replay.submitted - replay.ended);
        while (endings_next_time(&replay.endings) == replay.now)
            end_next(&replay);
        while (next_ready_time(&replay) == replay.now)
            submit_next(&replay);
        apply(&replay, (struct sched_event){ .kind = EVENT_PASS });
        progress_update(&progress, replay.ended);
    }
    return 0;
}
