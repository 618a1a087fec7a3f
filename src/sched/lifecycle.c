#include "sched/lifecycle.h"

#include <assert.h>
#include <utlist.h>

#include "base/signame.h"
#include "sched/group.h"
#include "sched/ledger.h"
#include "sched/place.h"
#include "sched/refusal.h"

static const struct reason no_reason = { REASON_NONE, "" };

static void set_state(struct sched *sched, struct job *job, enum job_state state)
{
    sched->counts[job->state]--;
    sched->counts[state]++;
    job->state = state;
    group_set_ready(sched, job, state == JOB_PENDING && !job->client_away);
}

static void record(struct sched *sched, const struct job *job, const struct reason *reason,
                   const struct outcome *outcome)
{
    emit(sched, (struct action){ ACTION_RECORD, job->id, job->attempt, .state = job->state,
                                 .reason = reason, .outcome = outcome });
}

static int move_to(struct sched *sched, struct job *job, enum job_state state)
{
    set_state(sched, job, state);
    record(sched, job, &no_reason, NULL);
    return 0;
}

static void charge(struct sched *sched, const struct run *run, int sign)
{
    const struct group *group = run->job->group;
    ledger_book(sched, &sched->booked, run, sign);
    group->user->cpu_milli += sign * group->needs.cpu_milli;
    group->user->mem += sign * group->needs.mem;
    for (size_t i = 0; i < run->grant.n_cards; i++)
        group->user->card_fractions += sign * run->grant.cards[i].fraction;
}

static struct run *open_run(struct sched *sched, struct job *job, int64_t started_at)
{
    job->run = xcalloc(1, sizeof *job->run);
    job->run->job = job;
    job->run->started_at = started_at;
    DL_APPEND(sched->runs, job->run);
    return job->run;
}

static void close_run(struct sched *sched, struct job *job)
{
    struct run *run = TAKE(job->run);
    charge(sched, run, -1);
    DL_DELETE(sched->runs, run);
    grant_free(&run->grant);
    free(run->bookings);
    free(run);
}

void job_forget(struct sched *sched, struct job *job)
{
    if (job->run)
        close_run(sched, job);
    sched->counts[job->state]--;
    group_set_ready(sched, job, false);
    group_leave(sched, job->group);
    map_remove(&sched->jobs, job);
    free(job);
}

/* Ends the job, for the reason that is in sched->reason. */
static int finish(struct sched *sched, struct job *job, enum job_state state,
                  const struct outcome *outcome)
{
    set_state(sched, job, state);
    record(sched, job, &sched->reason, outcome);
    job_forget(sched, job);
    return 0;
}

static struct job *add_job(struct sched *sched, const struct sched_job *told, struct group *group)
{
    assert(!map_find_id(&sched->jobs, told->id) && !job_state_is_final(told->state));
    struct job *job = xmalloc(sizeof *job);
    *job = (struct job){ .id = told->id,
                         .submitted_at = told->submitted_at,
                         .group = group,
                         .attempt = told->attempt,
                         .state = told->state,
                         .attached = told->attached };
    sched->counts[job->state]++;
    map_add(&sched->jobs, job, &job->id, sizeof job->id);
    return job;
}

int job_submit(struct sched *sched, const struct sched_job *told, struct error *err)
{
    assert(job_state_is_waiting(told->state));
    struct group *group = group_join(sched, told->user, told->priority, told->needs);
    if (!group->can_fit) {
        int result = refusal_explain(sched, group, err);
        group_leave(sched, group);
        return result;
    }
    return move_to(sched, add_job(sched, told, group), told->state);
}

void job_restore(struct sched *sched, const struct sched_job *told)
{
    struct job *job =
        add_job(sched, told, group_join(sched, told->user, told->priority, told->needs));
    job->client_away = job->attached;
    set_state(sched, job, told->state);
    if (job_state_is_waiting(job->state))
        return;
    struct run *run = open_run(sched, job, told->started_at);
    grant_copy(&run->grant, told->grant);
    run_locate(sched, run);
    charge(sched, run, +1);
    run->stopping = told->stopping;
    if (run->stopping) /* the order may have been stored and never given */
        emit(sched, (struct action){ .kind = ACTION_STOP, .id = job->id, .attempt = job->attempt });
}

void job_start(struct sched *sched, struct job *job, int64_t now)
{
    struct run *run = open_run(sched, job, now);
    place_run(sched, job->group, run);
    charge(sched, run, +1);
    job->attempt++;
    emit(sched, (struct action){ ACTION_START, job->id, job->attempt, .grant = &run->grant });
    move_to(sched, job, JOB_RUNNING);
}

static int cancel_waiting(struct sched *sched, struct job *job)
{
    reason_set(&sched->reason, REASON_CANCELLED, "cancelled before it started");
    return finish(sched, job, JOB_CANCELLED, NULL);
}

static int cancel_running(struct sched *sched, struct job *job, bool force)
{
    job->run->stopping = true;
    sched_explain(sched, job->id, &sched->reason);
    record(sched, job, &sched->reason, NULL);
    emit(sched, (struct action){ ACTION_STOP, job->id, job->attempt, .force = force });
    return 0;
}

static enum job_state judge(const struct outcome *outcome, struct reason *ret_reason)
{
    *ret_reason = outcome->reason;
    if (outcome->reason.code == REASON_CANCELLED || outcome->reason.code == REASON_CLIENT_GONE)
        return JOB_CANCELLED;
    if (outcome->reason.code != REASON_NONE)
        return JOB_FAILED;
    if (outcome->exit_code == 0)
        return JOB_DONE;
    if (outcome->signal > 0)
        reason_set(ret_reason, REASON_SIGNAL, "killed by %s", format_signal(outcome->signal).text);
    else if (outcome->exit_code > 0)
        reason_set(ret_reason, REASON_EXIT_CODE, "exited with status %d", outcome->exit_code);
    else
        reason_set(ret_reason, REASON_LOST, "ended, but its exit status is unknown");
    return JOB_FAILED;
}

/* A job that ended by itself before a cancel reached it keeps its true result. */
static int end_attempt(struct sched *sched, struct job *job, const struct outcome *told,
                       int64_t now)
{
    struct outcome *outcome = &sched->outcome;
    *outcome = *told;
    enum job_state state = judge(outcome, &sched->reason);
    outcome->reason = sched->reason;
    outcome->ended_at = MAX(outcome->ended_at ?: now, job->run->started_at);
    emit(sched, (struct action){ ACTION_CLOSE_ATTEMPT, job->id, job->attempt, .outcome = outcome });
    return finish(sched, job, state, outcome);
}

static int undo_start(struct sched *sched, struct job *job)
{
    bool cancelled = job->run->stopping;
    emit(sched,
         (struct action){ .kind = ACTION_DROP_ATTEMPT, .id = job->id, .attempt = job->attempt });
    close_run(sched, job);
    job->attempt--;
    if (cancelled)
        return cancel_waiting(sched, job);
    job->client_away = job->attached; /* its connection went to the shim */
    return move_to(sched, job, JOB_PENDING);
}

static int wrong_state(const struct job *job, const char *rule, struct error *err)
{
    return error_set(err, EALREADY, "it is %s, and %s", job_state_name(job->state), rule);
}

static int apply_to_waiting(struct sched *sched, struct job *job, const struct sched_event *event,
                            struct error *err)
{
    switch (event->kind) {
    case EVENT_HOLD:
        return move_to(sched, job, JOB_HELD);
    case EVENT_RELEASE:
        return move_to(sched, job, JOB_PENDING);
    case EVENT_CANCEL:
        return cancel_waiting(sched, job);
    case EVENT_CLIENT_BACK:
        job->client_away = false;
        set_state(sched, job, job->state);
        return 0;
    case EVENT_CLIENT_GONE:
        reason_set(&sched->reason, REASON_CLIENT_GONE,
                   "its `tessel run` went away while it waited");
        return finish(sched, job, JOB_CANCELLED, NULL);
    default:
        return wrong_state(job, "has no processes", err);
    }
}

static int apply_to_running(struct sched *sched, struct job *job, const struct sched_event *event,
                            int64_t now, struct error *err)
{
    switch (event->kind) {
    case EVENT_CANCEL:
        return cancel_running(sched, job, event->force);
    case EVENT_SIGNAL:
        emit(sched,
             (struct action){ ACTION_SIGNAL, job->id, job->attempt, .signal = event->signal });
        return 0;
    case EVENT_ENDED:
        return end_attempt(sched, job, event->outcome, now);
    case EVENT_UNSTARTED:
        return undo_start(sched, job);
    case EVENT_HOLD:
        return wrong_state(job, "only a waiting job can be held; `tessel signal STOP` freezes one",
                           err);
    default:
        return wrong_state(job, "no longer waits", err);
    }
}

int job_apply(struct sched *sched, struct job *job, const struct sched_event *event, int64_t now,
              struct error *err)
{
    return job->run ? apply_to_running(sched, job, event, now, err)
                    : apply_to_waiting(sched, job, event, err);
}
