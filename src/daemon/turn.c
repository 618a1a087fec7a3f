/* From the scheduler's actions to the store, to clients and to the backend, in that order. */
#include <event2/event.h>

#include "base/clock.h"
#include "base/crash.h"
#include "daemon/attached.h"
#include "daemon/daemon.h"
#include "daemon/erasure.h"
#include "daemon/gpus.h"
#include "daemon/job_json.h"
#include "daemon/logs.h"
#include "daemon/memory_watch.h"
#include "daemon/notices.h"
#include "daemon/offers.h"
#include "daemon/policy.h"
#include "daemon/remotes.h"
#include "daemon/retention.h"

enum { COMMIT_PUT_OFF_MS = 10 };

struct versions {
    const struct daemon *daemon;
    int64_t owner;
    json_t *whole, *discreet;
};

static json_t *choose_version(void *argument, const struct connection *connection)
{
    const struct versions *versions = argument;
    return caller_controls(caller_of(versions->daemon, connection), versions->owner)
               ? versions->whole
               : versions->discreet;
}

static json_t *state_event(const struct daemon *daemon, const struct action *action,
                           const struct reason *reason)
{
    return job_event_json(daemon, job_brief_json(action->id, action->state, action->attempt, reason,
                                                 action->outcome));
}

static void announce_state(struct daemon *daemon, const struct action *action)
{
    daemon->seq++;
    const struct reason *discreet = job_discreet_reason(action->reason);
    if (discreet != action->reason) {
        AUTO_JSON json_t *whole = state_event(daemon, action, action->reason);
        AUTO_JSON json_t *other = state_event(daemon, action, discreet);
        struct versions versions = { daemon, store_job_owner(daemon->store, action->id), whole,
                                     other };
        server_announce_each(daemon->server, action->id, choose_version, &versions);
    } else if (server_is_watched(daemon->server, action->id)) {
        server_announce(daemon->server, action->id, state_event(daemon, action, action->reason));
    }
    attached_note_state(daemon, action->id, action->state);
}

static void record_state(struct daemon *daemon, const struct action *action, int64_t now)
{
    bool final = job_state_is_final(action->state);
    int64_t ended_at = action->outcome ? action->outcome->ended_at : now;
    store_set_state(daemon->store, action->id, action->state, action->attempt, action->reason,
                    final ? ended_at : 0);
    announce_state(daemon, action);
    daemon->continuity.changed = true;
    if (final) {
        daemon->meters.ended[action->state]++;
        notices_add(daemon->notices, action);
        erasure_note_end(daemon->erasure, ended_at);
        retention_note_end(daemon->sweeper, ended_at);
    }
}

static void set_wake(struct daemon *daemon, int64_t at, int64_t now)
{
    struct timeval delay = clock_timeval(MAX(at - now, 1));
    if (at == NEVER)
        event_del(daemon->wake);
    else
        event_add(daemon->wake, &delay);
}

static void store_action(struct daemon *daemon, const struct action *action, int64_t now)
{
    struct backend *backend = daemon->backend;
    struct attempt_id attempt = { action->id, action->attempt };
    switch (action->kind) {
    case ACTION_RECORD:
        record_state(daemon, action, now);
        return;
    case ACTION_WAKE:
        set_wake(daemon, action->time, now);
        return;
    case ACTION_SEND:
        daemon->commit_is_due = daemon->continuity.changed = true;
        remotes_send(daemon->remotes, action);
        return;
    case ACTION_LEASE:
        offers_announce(daemon, action);
        return;
    case ACTION_DROP_ATTEMPT:
        /* The backend is not told to forget it, since this turn may start it again. */
        store_drop_attempt(daemon->store, action->id, action->attempt);
        return;
    case ACTION_CLAIM:
        store_set_claim(daemon->store, action->id, action->grant);
        return;
    case ACTION_EXCUSE:
        store_excuse_attempt(daemon->store, action->id, action->needs);
        return;
    case ACTION_HISTORY:
        store_set_recent_use(daemon->store, action->recent);
        return;
    case ACTION_EVICT:
    case ACTION_PAUSE:
    case ACTION_RESUME:
        store_set_interruption(daemon->store, action->id, action->attempt, action->interruption);
        break;
    case ACTION_START:
        store_open_attempt(daemon->store, action->id, action->attempt, backend->ops->name,
                           backend->ops->prepare(backend, attempt), action->grant, now);
        break;
    case ACTION_CLOSE_ATTEMPT:
        store_close_attempt(daemon->store, action->id, action->attempt, action->outcome);
        logs_settle(daemon, attempt);
        break;
    case ACTION_MOVE:
        store_set_grant(daemon->store, action->id, action->attempt, action->grant);
        break;
    case ACTION_STOP:
        if (remotes_find(daemon->remotes, action->id))
            remotes_stop(remotes_find(daemon->remotes, action->id), action->force);
        else /* also now, since the commit may hang; the shim records a cancel by itself */
            backend->ops->stop(backend, action->id, action->force);
        break;
    case ACTION_SIGNAL:
    case ACTION_LIMIT:
        break;
    }
    APPEND(daemon->effects, daemon->n_effects) = *action;
}

static void meter_action(struct daemon *daemon, const struct action *action, int64_t now)
{
    bool preempts = action->kind == ACTION_EVICT || action->kind == ACTION_PAUSE;
    const struct needs *needs =
        preempts || action->kind == ACTION_START ? sched_needs(daemon->sched, action->id) : NULL;
    if (needs && preempts)
        meters_note_preemption(&daemon->meters, needs->project, action->kind == ACTION_PAUSE);
    else if (needs)
        meters_note_start(&daemon->meters, needs->project, now - action->time);
}

static void store_actions(struct daemon *daemon, struct actions actions, int64_t now)
{
    daemon->unsettled = true;
    for (size_t i = 0; i < actions.count; i++) {
        meter_action(daemon, &actions.items[i], now);
        store_action(daemon, &actions.items[i], now);
    }
}

int daemon_apply(struct daemon *daemon, const struct sched_event *event, struct error *err)
{
    struct actions actions;
    int64_t now = clock_wall_ms();
    double began = clock_steady_seconds();
    if (sched_apply(daemon->sched, event, now, &actions, err) < 0)
        return error_result(err);
    if (event->kind == EVENT_PASS)
        meters_time(&daemon->meters.passes, clock_steady_seconds() - began);
    bool idle =
        event->kind == EVENT_PASS
            ? actions.count == 1
            : (event->kind == EVENT_VERDICT || event->kind == EVENT_MEMORY) && !actions.count;
    if (!idle)
        policy_stir(daemon->policy);
    store_actions(daemon, actions, now);
    return 0;
}

void daemon_tell(struct daemon *daemon, struct sched_event event)
{
    struct error ignored;
    daemon_apply(daemon, &event, &ignored);
}

int daemon_add_jobs(struct daemon *daemon, const struct spec *spec,
                    const struct submitter *submitter, struct sched_job first, struct error *err)
{
    struct stored_spec stored;
    struct task_cursor cursor = { 0 };
    struct task task;
    for (struct sched_job job = first; tasks_next(&spec->tasks, &cursor, &task); job.id++) {
        /* They have the same needs, so only the first can be refused. */
        struct actions actions;
        if (sched_apply(daemon->sched, &(struct sched_event){ EVENT_SUBMIT, .job = &job },
                        job.submitted_at, &actions, err) < 0)
            return error_result(err);
        if (job.id == first.id)
            stored = store_add_spec(daemon->store, spec, submitter);
        store_add_job(daemon->store, &stored, &task, job.state, job.submitted_at);
        announce_state(daemon, &actions.items[0]); /* which is the state just stored */
        store_actions(daemon, (struct actions){ actions.items + 1, actions.count - 1 },
                      job.submitted_at);
        job.offer = 0;
    }
    policy_stir(daemon->policy);
    return 0;
}

static void crash_step(const struct action *effects, size_t count, const char *of_start,
                       const char *of_end, const char *of_reclaim)
{
    for (const struct action *it = effects; it != effects + count; it++) {
        if (it->kind == ACTION_START || it->kind == ACTION_CLOSE_ATTEMPT)
            crash_point(it->kind == ACTION_START ? of_start : of_end);
        if (it->kind == ACTION_EVICT || it->kind == ACTION_PAUSE)
            crash_point(of_reclaim);
    }
}

static int commit_and_act(struct daemon *daemon, struct error *err)
{
    /* Acting may bring events, whose effects must wait for a commit of their own. */
    AUTO_FREE struct action *effects = TAKE(daemon->effects);
    size_t count = daemon->n_effects;
    daemon->n_effects = 0;
    daemon->commit_is_due = false;
    event_del(daemon->commit_timer);

    crash_step(effects, count, "start-decided", "end-collected", "reclaim-decided");
    double began = clock_steady_seconds();
    bool stores = !daemon->outage.active;
    if (stores)
        continuity_before_commit(&daemon->continuity, daemon->store);
    if (store_begin_commit(daemon->store, err) < 0)
        return error_result(err);
    crash_step(effects, count, "start-written", "end-written", "reclaim-written");
    size_t staged = daemon_stage(daemon, effects, count);
    if (store_finish_commit(daemon->store, err) < 0)
        return error_result(err);
    if (stores)
        continuity_after_commit(&daemon->continuity);
    erasure_after_commit(daemon->erasure);
    if (count)
        meters_time(&daemon->meters.commits, clock_steady_seconds() - began);
    crash_step(effects, count, "start-committed", "end-committed", "reclaim-committed");
    server_flush(daemon->server);
    crash_step(effects, count, "start-announced", "end-announced", "reclaim-announced");
    for (size_t i = 0; i < count; i++)
        daemon_carry_out(daemon, &effects[i], i < staged);
    for (const struct action *it = effects; it != effects + count;
         it++) /* no start waits for this */
        if (it->kind == ACTION_CLOSE_ATTEMPT && stores)
            daemon->backend->ops->forget(daemon->backend,
                                         (struct attempt_id){ it->id, it->attempt });
    return 0;
}

/* Ends that nobody waits to hear of can share the next commit: their records stay until then. */
static bool may_put_off_commit(const struct daemon *daemon)
{
    if (daemon->stopping || daemon->commit_is_due || server_has_news(daemon->server))
        return false;
    for (size_t i = 0; i < daemon->n_effects; i++)
        if (daemon->effects[i].kind != ACTION_CLOSE_ATTEMPT)
            return false;
    return daemon->n_effects > 0;
}

static void put_off_commit(struct daemon *daemon)
{
    struct timeval pause = clock_timeval(COMMIT_PUT_OFF_MS);
    if (!evtimer_pending(daemon->commit_timer, NULL))
        event_add(daemon->commit_timer, &pause);
}

int daemon_settle(struct daemon *daemon, struct error *err)
{
    do {
        attached_settle(daemon);
        gpus_settle(daemon->gpus);
        bool may_start = !daemon->recovering && !daemon->outage.active;
        if (may_start && daemon->unsettled && !daemon->stopping && !daemon->stall.active) {
            memory_watch_settle(daemon->memory_watch);
            daemon_tell(daemon, (struct sched_event){ .kind = EVENT_PASS });
        }
        daemon->unsettled = false;
        if (daemon->stopping)
            gpu_jobs_store_all(daemon->gpus);
        if (may_put_off_commit(daemon)) {
            put_off_commit(daemon);
            return 0;
        }
        if (commit_and_act(daemon, err) < 0)
            return error_result(err);
        if (may_start) {
            notices_send(daemon->notices);
            policy_consider(daemon->policy);
            remotes_consider(daemon->remotes);
        }
        gpus_settle(daemon->gpus); /* for the jobs that have just started */
    } while (daemon->unsettled);
    return 0;
}
