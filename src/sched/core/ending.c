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

/* Queues a job again, with its age and its retries, if it failed through no fault of its own. */
static bool excuse(struct sched *sched, struct job *job, enum reason_code cause)
{
    struct group *larger = NULL;
    if (cause == REASON_OUT_OF_MEMORY && job->group->needs.auto_mem)
        larger = join_with_more_memory(sched, job->group);
    if (!larger && cause != REASON_PREEMPTED)
        return false;
    job->ready_since += sched->now - job->run->started_at; /* running was not waiting */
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
    job_move_to(sched, job, JOB_PENDING);
    return true;
}

/* A job that ended by itself before a cancel or a preemption reached it keeps its true result. */
int job_end_attempt(struct sched *sched, struct job *job, const struct outcome *given)
{
    struct outcome *outcome = copy_for_action(sched, given, sizeof *given);
    if (job->run->stopping && given->reason.code == REASON_PREEMPTED)
        reason_set(&outcome->reason, REASON_CANCELLED, "cancelled while it was being preempted");
    enum job_state state = outcome_final_state(outcome);
    outcome->ended_at = MAX(outcome->ended_at ?: sched->now, job->run->started_at);
    emit(sched, (struct action){ ACTION_CLOSE_ATTEMPT, job->id, job->attempt, .outcome = outcome });
    recent_note_end(sched, job->run);
    regroup_for_outcome(sched, job, outcome);
    history_note_end(sched, job->run, given->reason.code != REASON_PREEMPTED);
    bool may_repeat = state == JOB_FAILED && !job->run->stopping && !job->attached;
    if (may_repeat && excuse(sched, job, outcome->reason.code))
        return 0;
    if (!may_repeat || !job->batch || job->attempt - job->excused > job->batch->retries)
        return job_finish(sched, job, state, &outcome->reason, outcome);
    run_close(sched, job);
    job->ready_since = sched->now;
    return job_move_to(sched, job, JOB_PENDING);
}
