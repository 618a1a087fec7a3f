/* Picking up where the last daemon left off, however it ended. */
#include "daemon/core/accounts.h"
#include "daemon/core/attached.h"
#include "daemon/core/awaited.h"
#include "daemon/core/daemon.h"
#include "daemon/core/state.h"
#include "host/exec/shutdown.h"

struct recovery {
    struct daemon *daemon;
    struct ids running;
    struct job_record sibling; /* the last that was loaded for its rules */
    struct awaited awaited;
};

static const struct rules *rules_of(struct recovery *recovery, const struct unfinished_job *stored)
{
    if (recovery->sibling.submission != stored->submission) {
        job_record_free(&recovery->sibling);
        store_load_job(recovery->daemon->store, stored->id, JOB_FULL, &recovery->sibling);
    }
    return &recovery->sibling.spec.rules;
}

static void restore(void *argument, const struct unfinished_job *stored)
{
    struct recovery *recovery = argument;
    struct daemon *daemon = recovery->daemon;
    struct sched_job job = {
        .id = stored->id,
        .user = stored->uid,
        .priority = stored->priority,
        .needs = stored->needs,
        /* The clock may have been set back while no daemon ran. */
        .submitted_at = MIN(stored->submitted_at, daemon->started_at),
        .ready_since = MIN(stored->ready_since, daemon->started_at),
        .state = stored->state,
        .attempt = stored->attempt,
        .excused = stored->excused,
        .grant = stored->claim,
        .next = stored->next,
        .rules = stored->plain ? NULL : rules_of(recovery, stored),
        .submission = stored->submission,
        .likeness = stored->likeness,
        .expected_mem = stored->expected_mem,
        .name = stored->name,
        .begin_at = stored->begin_at,
        .requeue = stored->requeue,
    };
    job.attached = !stored->plain && recovery->sibling.spec.attached;
    struct backend *backend = daemon_backend_for(daemon, job.needs);
    job.sent = backend->ops->has && backend->ops->has(backend, job.id, &job.stopping);
    bool running = !job_state_is_waiting(stored->state) && !job.sent;
    AUTO(job_record_free) struct job_record record = { 0 };
    if ((running || stored->excused) &&
        !store_load_job(daemon->store, stored->id, JOB_FULL, &record))
        return;
    job.evictions = job_record_evictions(&record);
    job.losses = job_record_losses(&record);
    if (!running && record.n_attempts &&
        record.attempts[record.n_attempts - 1].outcome.reason.code == REASON_PREEMPTED)
        job.evicted_at =
            MIN(record.attempts[record.n_attempts - 1].outcome.ended_at, daemon->started_at);
    if (running && record.current) {
        job.grant = &record.current->grant;
        job.preparing = record.current->hook_ms < 0;
        job.started_at =
            MIN(record.current->started_at - MAX(record.current->hook_ms, 0), daemon->started_at);
        job.stopping = record.reason.code == REASON_STOPPING;
        job.evicted = record.reason.code == REASON_PREEMPTING;
        job.to_hold = record.reason.code == REASON_REQUEUEING_HELD;
        job.requeueing = job.to_hold || record.reason.code == REASON_REQUEUEING;
        job.rebooted = strcmp(record.current->handle ?: "", process_boot_id()) != 0 &&
                       !shutdown_was_ruled_out(job.id, job.attempt);
        job.interruption = record.current->interruption;
        APPEND(recovery->running.items, recovery->running.count) = job.id;
    }
    /* The last daemon may have died while it cancelled some, but not those that have run. */
    if (job.rules)
        awaited_describe(&recovery->awaited, daemon->store, stored->task, &job);
    if (job.sent || job.attempt)
        job.doomed_by = job.follows_failed = 0;
    account_recall(daemon, job.user, job.id);
    daemon_tell(daemon, (struct sched_event){ EVENT_RESTORE, .job = &job });
    if (job.attached) {
        attached_add(daemon, job.id, recovery->sibling.submitter.client);
        attached_note_state(daemon, job.id, job.state);
    }
}

static int recover_attempt(struct daemon *daemon, int64_t id, struct error *err)
{
    struct backend *backend = daemon->local;
    AUTO(job_record_free) struct job_record job;
    if (!store_load_job(daemon->store, id, JOB_BRIEF, &job) || !job.current)
        return 0;
    if (backend->ops->recover(backend, (struct attempt_id){ id, job.attempt }, job.current->handle,
                              err) < 0)
        return error_result(err);
    /* A move may have been stored and never made. */
    if (sched_grant(daemon->sched, id))
        backend->ops->move(backend, id, sched_grant(daemon->sched, id));
    return 0;
}

static void recall(void *daemon, const struct memo *memo)
{
    daemon_tell(daemon, (struct sched_event){ EVENT_RECALL, .memo = memo });
}

int daemon_recover(struct daemon *daemon, struct error *err)
{
    struct recovery recovery = { .daemon = daemon };
    store_load_drains(daemon->store, &daemon->drains);
    store_each_memo(daemon->store, recall, daemon);
    store_each_unfinished(daemon->store, restore, &recovery);
    job_record_free(&recovery.sibling);
    awaited_free(&recovery.awaited);
    int result = 0;
    for (size_t i = 0; result == 0 && i < recovery.running.count; i++)
        result = recover_attempt(daemon, recovery.running.items[i], err);
    ids_free(&recovery.running);
    return result;
}
