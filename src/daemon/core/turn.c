/* From the scheduler's actions to the store, to clients and to the backend, in that order. */
#include <assert.h>
#include <event2/event.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/crash.h"
#include "daemon/core/events.h"
#include "daemon/core/logs.h"
#include "daemon/core/state.h"

enum { COMMIT_PUT_OFF_MS = 10 };

void daemon_announce(struct daemon *daemon, const struct action *record)
{
    daemon->process->seq++;
    events_send(daemon, record);
}

static void record_state(struct daemon *daemon, const struct action *action, int64_t now)
{
    bool final = job_state_is_final(action->state);
    int64_t ended_at = action->outcome ? action->outcome->ended_at : now;
    store_set_state(daemon->store, action->id, action->state, action->attempt, action->reason,
                    action->time, final ? ended_at : 0);
    daemon_announce(daemon, action);
    daemon->continuity.changed = true;
    daemon->meters.ended[action->state] += final;
}

static void set_wake(struct daemon *daemon, int64_t at, int64_t now)
{
    struct timeval delay =
        clock_timeval(at > now ? at - now : server_backlog_pause_ms(daemon->process->server));
    if (at == NEVER)
        event_del(daemon->wake);
    else
        event_add(daemon->wake, &delay);
}

static void store_action(struct daemon *daemon, const struct action *action, int64_t now)
{
    struct backend *backend = daemon_backend_for(daemon, sched_needs(daemon->sched, action->id));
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
        daemon->remote->ops->submit(daemon->remote, attempt, action->needs);
        return;
    case ACTION_LEASE:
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
    case ACTION_READY:
        store_set_ready_since(daemon->store, action->id, action->time);
        return;
    case ACTION_REMEMBER:
        store_set_memo(daemon->store, &action->memo);
        return;
    case ACTION_EVICT:
    case ACTION_PAUSE:
    case ACTION_RESUME:
        store_set_interruption(daemon->store, action->id, action->attempt, action->interruption);
        break;
    case ACTION_START:
        store_open_attempt(daemon->store, action->id, action->attempt, daemon->local->ops->name,
                           daemon->local->ops->prepare(daemon->local, attempt), action->grant, now);
        if (sched_is_preparing(daemon->sched, action->id))
            store_begin_preparing(daemon->store, action->id, action->attempt);
        break;
    case ACTION_PREPARED:
        store_end_preparing(daemon->store, action->id, action->attempt, action->time);
        return;
    case ACTION_CLOSE_ATTEMPT:
        store_close_attempt(daemon->store, action->id, action->attempt, action->outcome);
        logs_settle(daemon, attempt);
        break;
    case ACTION_MOVE:
        store_set_grant(daemon->store, action->id, action->attempt, action->grant);
        break;
    case ACTION_STOP: /* also before the commit, which may hang; a shim records a cancel by itself
                       */
        backend->ops->stop(backend, action->id, action->force);
        if (backend != daemon->local)
            return;
        break;
    case ACTION_SIGNAL:
    case ACTION_REQUEUE:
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
        CALL_SERVICES(daemon, on_action, &actions.items[i]);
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
    daemon->changes += !idle;
    store_actions(daemon, actions, now);
    return 0;
}

void daemon_tell(struct daemon *daemon, struct sched_event event)
{
    struct error err;
    if (daemon_apply(daemon, &event, &err) < 0)
        log_line("the scheduler refused event %d, about %" PRId64 ": %s", event.kind, event.id,
                 err.text);
}

int daemon_submit(struct daemon *daemon, const struct sched_job *job, void (*store)(void *context),
                  void *context, struct error *err)
{
    struct actions actions;
    if (sched_apply(daemon->sched, &(struct sched_event){ EVENT_SUBMIT, .job = job },
                    job->submitted_at, &actions, err) < 0)
        return error_result(err);
    store(context);
    if (job->staged)
        return 0;
    assert(actions.items[0].kind == ACTION_RECORD);
    daemon_announce(daemon, &actions.items[0]);
    store_actions(daemon, (struct actions){ actions.items + 1, actions.count - 1 },
                  job->submitted_at);
    daemon->changes++;
    return 0;
}

void daemon_publish(struct daemon *daemon, struct id_range ids)
{
    store_publish(daemon->store, ids);
    if (ids.first < store_committed_id(daemon->store))
        daemon->process->refused_range = ids;
    daemon->commit_is_due = true;
    daemon_tell(daemon, (struct sched_event){ .kind = EVENT_PUBLISH, .id = ids.first });
}

static void crash_step(const struct action *effects, size_t count, const char *of_start,
                       const char *of_end, const char *of_reclaim)
{
    for (const struct action *it = effects; it != effects + count; it++) {
        if (it->kind == ACTION_START || it->kind == ACTION_CLOSE_ATTEMPT)
            crash_point(it->kind == ACTION_START ? of_start : of_end);
        if (it->kind == ACTION_EVICT || it->kind == ACTION_PAUSE || it->kind == ACTION_REQUEUE)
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
    bool stores = !daemon->process->outage.active;
    if (stores)
        continuity_before_commit(&daemon->continuity, daemon->store);
    if (store_commit(daemon->store, err) < 0)
        return error_result(err);
    if (stores)
        continuity_after_commit(&daemon->continuity);
    daemon->process->refused_range =
        stores ? (struct id_range){ 0 } : daemon->process->refused_range;
    if (count)
        meters_time(&daemon->meters.commits, clock_steady_seconds() - began);
    crash_step(effects, count, "start-committed", "end-committed", "reclaim-committed");
    server_flush(daemon->process->server);
    crash_step(effects, count, "start-announced", "end-announced", "reclaim-announced");
    for (size_t i = 0; i < count; i++)
        daemon_carry_out(daemon, &effects[i]);
    for (const struct action *it = effects; it != effects + count;
         it++) /* no start waits for this */
        if (it->kind == ACTION_CLOSE_ATTEMPT && stores)
            daemon->local->ops->forget(daemon->local, (struct attempt_id){ it->id, it->attempt });
    return 0;
}

/* Ends that nobody waits to hear of can share the next commit: their records stay until then. */
static bool may_put_off_commit(const struct daemon *daemon)
{
    if (daemon->process->stopping || daemon->commit_is_due ||
        server_has_news(daemon->process->server))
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
    /* The timer for the next begin time runs on a clock that neither steps nor counts sleep. */
    daemon->unsettled |= daemon->process->clock.was_set;
    daemon->process->clock.was_set = false;
    do {
        CALL_SERVICES(daemon, before_pass);
        continuity_before_pass(&daemon->continuity, daemon);
        if (daemon->unsettled && daemon_may_start(daemon) && !daemon_is_stopping(daemon) &&
            !daemon->stall.active)
            daemon_tell(daemon, (struct sched_event){ .kind = EVENT_PASS });
        daemon->unsettled = false;
        if (may_put_off_commit(daemon)) {
            put_off_commit(daemon);
            return 0;
        }
        if (commit_and_act(daemon, err) < 0)
            return error_result(err);
        CALL_SERVICES(daemon, after_commit);
    } while (daemon->unsettled);
    return 0;
}
