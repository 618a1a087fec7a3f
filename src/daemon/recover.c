/* Picking up where the last daemon left off, however it ended. */
#include "daemon/attached.h"
#include "daemon/daemon.h"

struct recovery {
    struct daemon *daemon;
    struct ids running;
};

static void restore(void *argument, const struct unfinished_job *stored)
{
    struct recovery *recovery = argument;
    struct daemon *daemon = recovery->daemon;
    bool running = !job_state_is_waiting(stored->state);
    AUTO(job_record_free) struct job_record record = { 0 };
    if ((running || stored->attached) &&
        !store_load_job(daemon->store, stored->id, JOB_FULL, &record))
        return;

    struct sched_job job = {
        .id = stored->id,
        .user = stored->uid,
        .priority = stored->priority,
        .needs = stored->needs,
        .submitted_at = stored->submitted_at,
        .state = stored->state,
        .attempt = stored->attempt,
        .attached = stored->attached,
    };
    if (running && record.current) {
        job.grant = &record.current->grant;
        job.started_at = record.current->started_at;
        job.stopping = record.reason.code == REASON_STOPPING;
        APPEND(recovery->running.items, recovery->running.count) = job.id;
    }
    daemon_tell(daemon, (struct sched_event){ EVENT_RESTORE, .job = &job });
    if (job.attached) {
        attached_add(daemon, job.id, record.submitter.client);
        attached_note_state(daemon, job.id, job.state);
    }
}

int daemon_recover(struct daemon *daemon, struct error *err)
{
    struct recovery recovery = { .daemon = daemon };
    store_each_unfinished(daemon->store, restore, &recovery);
    int result = 0;
    for (size_t i = 0; result == 0 && i < recovery.running.count; i++) {
        AUTO(job_record_free) struct job_record job;
        if (store_load_job(daemon->store, recovery.running.items[i], JOB_BRIEF, &job) &&
            job.current)
            result = daemon->backend->ops->recover(daemon->backend,
                                                   (struct attempt_id){ job.id, job.attempt },
                                                   job.current->handle, err);
    }
    ids_free(&recovery.running);
    return result;
}
