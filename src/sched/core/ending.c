/* What becomes of a job when its attempt ends: done, failed, or queued again. */
#include "base/text/signame.h"
#include "model/advice.h"
#include "sched/core/core.h"

enum job_state outcome_final_state(struct outcome *outcome)
{
    struct reason *reason = &outcome->reason;
    if (outcome->reason.code == REASON_CANCELLED || outcome->reason.code == REASON_CLIENT_GONE)
        return JOB_CANCELLED;
    if (outcome->reason.code != REASON_NONE)
        return JOB_FAILED;
    if (outcome->exit_code == 0)
        return JOB_DONE;
    if (outcome->signal > 0)
        reason_set(reason, REASON_SIGNAL, "killed by %s", format_signal(outcome->signal).text);
    else if (outcome->exit_code > 0)
        reason_set(reason, REASON_EXIT_CODE, "exited with status %d", outcome->exit_code);
    else
        reason_set(reason, REASON_LOST, "ended, but its exit status is unknown");
    return JOB_FAILED;
}

/* The group for the same needs with more memory; NULL if the job could have no more. */
static struct group *join_with_more_memory(struct sched *sched, const struct group *old)
{
    int64_t mem = old->needs.mem, most = 0;
    for (size_t i = old->lane->first_node; i < old->lane->end_node; i++)
        if (!lane_is_barred(old->lane, i))
            most = MAX(most, sched->machine->nodes[i].mem);
    const int64_t sizes[] = { MAX(2 * mem, advice_mem_after_kill(mem)),
                              advice_mem_after_kill(mem) };
    for (size_t i = 0; i < COUNT_OF(sizes) && mem < most; i++) {
        struct needs needs = old->needs;
        needs.mem = needs.mem_limit = MIN(sizes[i], most);
        struct group *group = group_join(sched, old->traits, &needs);
        if (group->can_fit)
            return group;
        group_leave(sched, group);
    }
    return NULL;
}

bool job_survives_loss(struct job *job, const struct outcome *outcome)
{
    job->losses = outcome_is_total_loss(outcome) ? job->losses + 1 : 0;
    return job->requeue == REQUEUE_IF_LOST && job->losses && job->losses <= LOSSES_MAX;
}

/* Queues a job again with its retries, if that was asked for or it failed through no fault of its
 * own. In the latter case it keeps its age. */
static bool excuse(struct sched *sched, struct job *job, const struct outcome *outcome)
{
    enum reason_code cause = outcome->reason.code;
    enum job_state state = job->run->to_hold ? JOB_HELD : JOB_PENDING;
    bool excused = job_survives_loss(job, outcome) || cause == REASON_REQUEUED ||
                   (cause == REASON_PREEMPTED && job->requeue != REQUEUE_NEVER);
    struct group *larger = NULL;
    if (cause == REASON_OUT_OF_MEMORY && job->group->needs.auto_mem)
        larger = join_with_more_memory(sched, job->group);
    if (!larger && !excused)
        return false;
    job->ready_since += sched->now - job->run->started_at; /* running was not waiting */
    if (cause == REASON_REQUEUED)
        job->ready_since = sched->now;
    job->requeued_at = sched->now;
    run_close(sched, job);
    if (larger)
        job_move_to_group(sched, job, larger);
    if (cause == REASON_PREEMPTED) {
        job->evictions++;
        backoff_begin(sched, job, sched->now);
    }
    job_regroup(sched, job);
    job->excused++;
    emit(sched,
         (struct action){ ACTION_EXCUSE, job->id, job->attempt, .needs = &job->group->needs });
    job_move_to(sched, job, state);
    return true;
}

/* An orderly shutdown stops the daemon first and then the jobs, whose shims record a failure. */
static void blame_shutdown(const struct job *job, struct outcome *outcome)
{
    if (!job->run->rebooted || job->requeue != REQUEUE_IF_LOST || outcome->reason.code ||
        !outcome->exit_code)
        return;
    outcome->exit_code = outcome->signal = -1;
    reason_set(&outcome->reason, REASON_LOST, "the machine was shut down while it ran");
}

/* A job that has asked to be queued again may exit before it is stopped, with any status. */
static void settle_reason(const struct run *run, struct reason *reason)
{
    bool requeued = run->requeueing || reason->code == REASON_REQUEUED;
    if (run->stopping && reason->code == REASON_PREEMPTED)
        reason_set(reason, REASON_CANCELLED, "cancelled while it was being preempted");
    else if (run->stopping && requeued)
        reason_set(reason, REASON_CANCELLED, "cancelled while it was being queued again");
    else if (requeued && reason->code != REASON_PREEMPTED && reason->code != REASON_CANCELLED)
        reason_set(reason, REASON_REQUEUED, "%s", REQUEUED_TEXT);
    else if (run->cut_ms && reason->code == REASON_TIME_LIMIT)
        reason_set(reason, REASON_TIME_LIMIT,
                   "reached its time limit, which its booking had cut to %s",
                   format_span(run->cut_ms).text);
}

/* A job that ended by itself before a cancel or a preemption reached it keeps its true result. */
int job_end_attempt(struct sched *sched, struct job *job, const struct outcome *given)
{
    struct outcome *outcome = copy_for_action(sched, given, sizeof *given);
    blame_shutdown(job, outcome);
    settle_reason(job->run, &outcome->reason);
    enum job_state state = outcome_final_state(outcome);
    outcome->ended_at = MAX(outcome->ended_at ?: sched->now, job->run->started_at);
    emit(sched, (struct action){ ACTION_CLOSE_ATTEMPT, job->id, job->attempt, .outcome = outcome });
    /* It may have ended long ago, as when the machine has been off. */
    int64_t ended_at = MIN(outcome->ended_at, sched->now);
    recent_note_end(sched, job->run, ended_at);
    regroup_for_outcome(sched, job, outcome);
    history_note_end(sched, job->run, ended_at,
                     given->reason.code != REASON_PREEMPTED && !job->run->requeueing);
    bool may_repeat = state == JOB_FAILED && !job->run->stopping && !job->attached;
    if (may_repeat && excuse(sched, job, outcome))
        return 0;
    if (!may_repeat || !job->batch || job->attempt - job->excused > job->batch->retries)
        return job_finish(sched, job, state, &outcome->reason, outcome);
    run_close(sched, job);
    job->ready_since = sched->now;
    return job_move_to(sched, job, JOB_PENDING);
}
