#include "sched/away.h"

#include "sched/batch.h"
#include "sched/heap.h"
#include "sched/jobs.h"
#include "sched/lifecycle.h"

void away_send_ready(struct sched *sched)
{
    for (size_t i = 0; i < SLICE_JOBS && fifo_count(&sched->outbound); i++) {
        struct job *job = jobs_find(sched, fifo_pop(&sched->outbound));
        if (!job || !needs_are_remote(&job->group->needs) || !heap_has(&job->group->ready, job))
            continue;
        job->sent = true;
        batch_file_job(sched, job);
        emit(sched, (struct action){ ACTION_SEND, job->id, job->attempt + 1,
                                     .needs = &job->group->needs });
    }
}

void away_explain(const struct job *job, struct reason *ret)
{
    const char *engine = job->group->needs.engine;
    if (job->recalled)
        reason_set(ret, REASON_STOPPING, "was cancelled, and is being stopped on %s", engine);
    else if (job->state == JOB_RUNNING)
        reason_set(ret, REASON_NONE, "%s", "");
    else if (job->state == JOB_PENDING)
        reason_set(ret, REASON_ENGINE, "waits on %s", engine);
    else
        reason_set(ret, job->state == JOB_HELD ? REASON_HELD : REASON_ENGINE, "is %s on %s",
                   job->state == JOB_HELD ? "held" : "suspended", engine);
}

int away_apply(struct sched *sched, struct job *job, const struct sched_event *event,
               struct error *err)
{
    switch (event->kind) {
    case EVENT_NEWS:
        if (job_state_is_waiting(event->state) && !job_state_is_waiting(job->state))
            return error_set(err, EALREADY, "it has started");
        job->attempt += job_state_is_waiting(job->state) && !job_state_is_waiting(event->state);
        job_announce(sched, job, event->state);
        return 0;
    case EVENT_CANCEL:
        job->recalled = true;
        job_announce(sched, job, job->state);
        emit(sched, (struct action){ ACTION_STOP, job->id, job->attempt, .force = event->force });
        return 0;
    case EVENT_ENDED:
        return job_end_away(sched, job, event->outcome);
    default:
        return error_set(
            err, EALREADY,
            "it is on %s, where tessel can only cancel it; use that engine's own commands",
            job->group->needs.engine);
    }
}
