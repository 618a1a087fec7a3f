#include "sched/lifecycle.h"

#include <assert.h>
#include <inttypes.h>

#include "sched/away.h"
#include "sched/backoff.h"
#include "sched/batch.h"
#include "sched/claim.h"
#include "sched/cores.h"
#include "sched/depend.h"
#include "sched/fit.h"
#include "sched/group.h"
#include "sched/heap.h"
#include "sched/jobs.h"
#include "sched/ledger.h"
#include "sched/limit.h"
#include "sched/memory.h"
#include "sched/place.h"
#include "sched/quota.h"
#include "sched/recent.h"
#include "sched/refusal.h"
#include "sched/reserve.h"
#include "sched/run.h"
#include "sched/shapes.h"
#include "sched/turns.h"

static const struct reason no_reason = { .code = REASON_NONE };

static bool is_offer(const struct job *job)
{
    return job->group->standing.offer;
}

static void set_state(struct sched *sched, struct job *job, enum job_state state)
{
    if (state != JOB_PENDING)
        claim_drop(sched, job);
    jobs_tally(sched, job, -1);
    job->state = state;
    jobs_tally(sched, job, +1);
    batch_file_job(sched, job);
}

static void record(struct sched *sched, const struct job *job, const struct reason *reason,
                   const struct outcome *outcome)
{
    if (!is_offer(job) && !job_is_staged(job))
        emit(sched, (struct action){ ACTION_RECORD, job->id, job->attempt, .state = job->state,
                                     .reason = reason, .outcome = outcome });
}

int job_move_to(struct sched *sched, struct job *job, enum job_state state)
{
    set_state(sched, job, state);
    record(sched, job, &no_reason, NULL);
    return 0;
}

static void remove_job(struct sched *sched, struct job *job)
{
    if (job->run)
        run_close(sched, job);
    jobs_tally(sched, job, -1);
    depend_note_end(sched, job);
    batch_leave(sched, job);
    memory_leave(sched, job);
    group_leave(sched, job->group);
    jobs_remove(sched, job);
    free(job);
}

void job_forget(struct sched *sched, struct job *job)
{
    set_state(sched, job, JOB_DONE);
    remove_job(sched, job);
}

static void end_one(struct sched *sched, struct job *job, enum job_state state,
                    const struct reason *reason, const struct outcome *outcome)
{
    set_state(sched, job, state);
    record(sched, job, reason, outcome);
    remove_job(sched, job);
}

static const struct reason *doom_reason(struct sched *sched, int64_t cause)
{
    struct reason reason;
    reason_set(&reason, REASON_DEPENDENCY_FAILED,
               "it was to follow job %" PRId64 ", which did not succeed", cause);
    return keep(sched, &reason, sizeof reason);
}

void job_cancel_doomed(struct sched *sched)
{
    const struct reason *reason = NULL;
    size_t budget = SLICE_JOBS;
    int64_t cause, last_cause = 0;
    for (struct job *job; (job = batch_next_doomed(sched, &budget, &cause)); last_cause = cause) {
        if (cause != last_cause)
            reason = doom_reason(sched, cause);
        end_one(sched, job, JOB_CANCELLED, reason, NULL);
    }
    sched->epoch += reason != NULL;
}

int job_finish(struct sched *sched, struct job *job, enum job_state state,
               const struct reason *reason, const struct outcome *outcome)
{
    /* A backlog is left to the passes, or each of many ends in a row would do a slice of it. */
    bool backlog = batch_has_news(sched);
    sched->epoch++;
    end_one(sched, job, state, reason, outcome);
    if (!backlog)
        job_cancel_doomed(sched);
    return 0;
}

/* Where nobody is ever preempted, `run` and `submit` wait in one line. */
static bool is_firm(const struct sched *sched, const struct needs *needs, bool attached)
{
    return sched->governed && needs_forbid_preemption(needs, attached);
}

static struct standing standing_of(const struct sched *sched, const struct sched_job *told)
{
    return (struct standing){ .user = told->user,
                              .priority = told->priority,
                              .next = told->next,
                              .offer = told->id >= FIRST_OFFER_ID,
                              .firm = is_firm(sched, told->needs, told->attached),
                              .idle = told->id >= FIRST_OFFER_ID && !told->earnest };
}

int job_find_group(struct sched *sched, const struct sched_job *told, struct group **ret,
                   struct error *err)
{
    struct group *group = group_join(sched, standing_of(sched, told), told->needs);
    if (group->can_fit) {
        *ret = group;
        return 0;
    }
    refusal_explain(sched, group, err);
    group_leave(sched, group);
    return error_result(err);
}

bool sched_is_too_big(struct sched *sched, const struct sched_job *told)
{
    struct group *group = group_join(sched, standing_of(sched, told), told->needs);
    bool too_big = !group->can_fit && refusal_is_for_size(sched, group);
    group_leave(sched, group);
    return too_big;
}

static struct job *add_job(struct sched *sched, const struct sched_job *told, struct group *group,
                           bool restored)
{
    assert(!job_state_is_final(told->state));
    struct job *job = xmalloc(sizeof *job);
    *job = (struct job){ .id = told->id,
                         .submitted_at = told->submitted_at,
                         .ready_since = restored ? told->submitted_at : sched->now,
                         .group = group,
                         .attempt = told->attempt,
                         .excused = told->excused,
                         .evictions = told->evictions,
                         .state = told->state,
                         .attached = told->attached,
                         .client_away = told->attached && restored,
                         .sent = told->sent,
                         .recalled = told->sent && told->stopping };
    jobs_insert(sched, job);
    memory_join(sched, job, told);
    if (told->evicted_at)
        backoff_begin(sched, job, told->evicted_at);
    /* A doomed job needs a batch only if it cannot be cancelled at once. */
    if (told->staged || (told->doomed_by ? restored : told->rules && rules_are_set(told->rules)))
        batch_join(sched, job, told);
    jobs_tally(sched, job, +1);
    job_regroup(sched, job);
    batch_file_job(sched, job);
    return job;
}

struct job *job_add(struct sched *sched, const struct sched_job *told, struct group *group)
{
    assert(job_state_is_waiting(told->state) && !(told->staged && (told->offer || told->retried)));
    return add_job(sched, told, group, false);
}

/* Within the lease it starts whatever else waits; beyond it, only as any other job would. */
static void take_over_lease(struct sched *sched, struct job *job, struct job *offer)
{
    const struct group *asked = job->group, *leased = offer->group;
    bool within =
        fit_shortfalls(sched, asked->demand, leased->demand) == 0 &&
        asked->branch == leased->branch &&
        (asked->lane == leased->lane || !sched->n_reservations) &&
        group_key(sched, asked, KEY_TIME_LIMIT) <= group_key(sched, leased, KEY_TIME_LIMIT);
    job_forget(sched, offer);
    batch_admit(sched);
    batch_admit_from(sched, job->batch, 1);
    AUTO(ledger_free) struct ledger ledger;
    reserve_ledger(sched, 0, NEVER, TIER_WITHIN, &ledger);
    ledger.fence = quota_fence(sched, asked->lane, TIER_BORROWING);
    if (within && heap_has(&asked->ready, job) && limit_allows(sched, asked) &&
        fit_anywhere(sched, &ledger, asked))
        job_start(sched, job, &ledger);
}

static void take_over_age(struct sched *sched, struct job *job, struct job *offer)
{
    job->ready_since = offer->ready_since;
    job_forget(sched, offer);
    group_requeue(sched, job->group);
}

int job_submit(struct sched *sched, const struct sched_job *told, struct error *err)
{
    struct job *offer = told->offer ? jobs_find(sched, told->offer) : NULL;
    if (told->offer && (!offer || (!offer->run && !told->earnest) || !is_offer(offer)))
        return error_set(err, ENOENT, "offer %" PRId64 " holds no lease", told->offer);
    struct group *group;
    if (job_find_group(sched, told, &group, err) < 0)
        return error_result(err);
    struct job *job = job_add(sched, told, group);
    if (!offer || offer->group->standing.idle) /* or it was counted with its offer */
        shapes_note(sched, job->group);
    record(sched, job, &no_reason, NULL);
    if (offer && !offer->run)
        take_over_age(sched, job, offer);
    else if (offer && !told->doomed_by)
        take_over_lease(sched, job, offer);
    else if (offer)
        job_forget(sched, offer);
    return told->doomed_by && !told->staged
               ? job_finish(sched, job, JOB_CANCELLED, doom_reason(sched, told->doomed_by), NULL)
               : 0;
}

static void announce_limit(struct sched *sched, const struct job *job)
{
    emit(sched, (struct action){ ACTION_LIMIT, job->id, .time = job->group->needs.time_ms });
}

static void order_interruption(struct sched *sched, const struct job *job, enum action_kind kind)
{

    emit(sched,
         (struct action){ kind, job->id, job->attempt, .interruption = job->run->interruption });
}

/* They may have been stored and never given. */
static void repeat_orders(struct sched *sched, const struct job *job)
{
    const struct run *run = job->run;
    if (job->group->needs.time_ms)
        announce_limit(sched, job);
    if (run->stopping)
        emit(sched, (struct action){ .kind = ACTION_STOP, .id = job->id, .attempt = job->attempt });
    else if (run->interruption.for_job)
        order_interruption(sched, job,
                           run->evicted  ? ACTION_EVICT
                           : run->paused ? ACTION_PAUSE
                                         : ACTION_RESUME);
}

void job_restore(struct sched *sched, const struct sched_job *told)
{
    struct job *job =
        add_job(sched, told, group_join(sched, standing_of(sched, told), told->needs), true);
    shapes_note(sched, job->group);
    if (job->state == JOB_PENDING && told->grant)
        claim_restore(sched, job, told->grant);
    if (job_state_is_waiting(job->state) || job->sent)
        return;
    struct run *run = run_open(sched, job, told->started_at);
    run->interruption = told->interruption;
    run->paused = job->state == JOB_PAUSED;
    run->stopping = told->stopping;
    run->evicted = told->evicted;
    grant_copy(&run->grant, told->grant);
    run_locate(sched, run);
    run_charge(sched, run, +1);
    /* An exclusive job may have ended, with no pass since. */
    sched->cores_changed = true;
    repeat_orders(sched, job);
}

/* Takes over the place that group_join() has counted. */
void job_move_to_group(struct sched *sched, struct job *job, struct group *group)
{
    if (group != job->group)
        claim_drop(sched, job);
    if (job->run)
        run_charge(sched, job->run, -1);
    group_set_ready(sched, job, false);
    group_leave(sched, job->group);
    job->group = group;
    if (job->run)
        run_charge(sched, job->run, +1);
    batch_file_job(sched, job);
}

void job_regroup(struct sched *sched, struct job *job)
{
    struct standing standing = job->group->standing;
    standing.firm = is_firm(sched, &job->group->needs, job->attached);
    standing.backing_off = job->backoff_until != 0;
    standing.expected_mem = memory_expected_of(job);
    const struct standing *old = &job->group->standing;
    if (standing.firm != old->firm || standing.backing_off != old->backing_off ||
        standing.expected_mem != old->expected_mem)
        job_move_to_group(sched, job, group_join(sched, standing, &job->group->needs));
}

static int edit_running(struct sched *sched, struct job *job, const struct sched_job *told,
                        struct error *err)
{
    struct group *group = group_join(sched, standing_of(sched, told), told->needs);
    if (!group_same_room(group, job->group) || told->next != job->group->standing.next) {
        group_leave(sched, group);
        return error_set(err, EALREADY, "it is running, so only its time limit can change");
    }
    job_move_to_group(sched, job, group);
    job_regroup(sched, job);
    announce_limit(sched, job);
    return 0;
}

int job_edit(struct sched *sched, struct job *job, const struct sched_job *change,
             struct error *err)
{
    struct sched_job told = *change;
    struct group *group;
    told.attached = job->attached;
    if (job->sent)
        return away_apply(sched, job, &(struct sched_event){ .kind = EVENT_EDIT }, err);
    if (job->run)
        return edit_running(sched, job, &told, err);
    if (job_find_group(sched, &told, &group, err) < 0)
        return error_result(err);
    job_move_to_group(sched, job, group);
    job_regroup(sched, job);
    return 0;
}

void job_start_at(struct sched *sched, struct job *job, const struct run *place)
{
    claim_drop(sched, job);
    struct run *run = run_open(sched, job, sched->now);
    run->node = place->node;
    run->bookings = place->bookings;
    run->n_bookings = place->n_bookings;
    run->right = place->right;
    run->epoch = sched->epoch;
    place_write_grant(sched, run);
    job->attempt++;
    set_state(sched, job, JOB_RUNNING);
    run_charge(sched, run, +1);
    /* The next of its batch takes its place, so that no later job gets ahead of that one. */
    if (job->batch && job->batch->admitting_since != NEVER)
        batch_admit_from(sched, job->batch, 1);
    turns_note_start(sched, job);
    if (run->grant.exclusive) /* the others leave its cores before it comes */
        cores_settle(sched);
    emit(sched, (struct action){ is_offer(job) ? ACTION_LEASE : ACTION_START, job->id, job->attempt,
                                 .grant = &run->grant, .time = job->ready_since });
    record(sched, job, &no_reason, NULL);
}

void job_start(struct sched *sched, struct job *job, const struct ledger *ledger)
{
    struct run place = { .right = job->claim ? job->claim->right : RIGHT_NONE };
    place_run(sched, ledger, job->group, &place);
    job_start_at(sched, job, &place);
}

/* Sets one of the run's flags, and records the job's state with the reason that follows. */
static void mark_run(struct sched *sched, struct job *job, bool *flag, bool value)
{
    run_charge(sched, job->run, -1);
    *flag = value;
    job->run->right = RIGHT_NONE;
    run_charge(sched, job->run, +1);
    job_announce(sched, job, job->run->paused ? JOB_PAUSED : JOB_RUNNING);
}

void job_evict(struct sched *sched, struct job *job, int64_t for_job)
{
    job->run->interruption.for_job = for_job;
    mark_run(sched, job, &job->run->evicted, true);
    order_interruption(sched, job, ACTION_EVICT);
}

void job_pause(struct sched *sched, struct job *job, int64_t for_job)
{
    job->run->interruption.for_job = for_job;
    job->run->interruption.paused_at = sched->now;
    mark_run(sched, job, &job->run->paused, true);
    order_interruption(sched, job, ACTION_PAUSE);
}

void job_resume(struct sched *sched, struct job *job)
{
    struct interruption *interruption = &job->run->interruption;
    interruption->paused_ms += MAX(0, sched->now - interruption->paused_at);
    interruption->paused_at = 0;
    mark_run(sched, job, &job->run->paused, false);
    order_interruption(sched, job, ACTION_RESUME);
}

static int cancel_waiting(struct sched *sched, struct job *job)
{
    static const struct reason reason = { REASON_CANCELLED, "cancelled before it started", 0 };
    return job_finish(sched, job, JOB_CANCELLED, &reason, NULL);
}

static int cancel_running(struct sched *sched, struct job *job, bool force)
{
    mark_run(sched, job, &job->run->stopping, true);
    emit(sched, (struct action){ ACTION_STOP, job->id, job->attempt, .force = force });
    return 0;
}

void job_announce(struct sched *sched, struct job *job, enum job_state state)
{
    struct reason reason;
    set_state(sched, job, state);
    sched_explain(sched, job->id, sched->now, &reason);
    record(sched, job, keep(sched, &reason, sizeof reason), NULL);
}

static int undo_start(struct sched *sched, struct job *job)
{
    bool cancelled = job->run->stopping;
    emit(sched,
         (struct action){ .kind = ACTION_DROP_ATTEMPT, .id = job->id, .attempt = job->attempt });
    run_close(sched, job);
    job->attempt--;
    if (cancelled)
        return cancel_waiting(sched, job);
    job->client_away = job->attached; /* its connection went to the shim */
    return job_move_to(sched, job, JOB_PENDING);
}

static int wrong_state(const struct job *job, const char *rule, struct error *err)
{
    return error_set(err, EALREADY, "it is %s, and %s", job_state_name(job->state), rule);
}

static int apply_to_waiting(struct sched *sched, struct job *job, const struct sched_event *event,
                            struct error *err)
{
    static const struct reason client_gone = { REASON_CLIENT_GONE,
                                               "its `tessel run` went away while it waited", 0 };
    switch (event->kind) {
    case EVENT_HOLD:
        return job_move_to(sched, job, JOB_HELD);
    case EVENT_RELEASE:
        if (job->state == JOB_HELD)
            job->ready_since = sched->now;
        return job_move_to(sched, job, JOB_PENDING);
    case EVENT_CANCEL:
        return cancel_waiting(sched, job);
    case EVENT_CLIENT_BACK:
        job->client_away = false;
        set_state(sched, job, job->state);
        return 0;
    case EVENT_CLIENT_GONE:
        return job_finish(sched, job, JOB_CANCELLED, &client_gone, NULL);
    default:
        return wrong_state(job, "has no processes", err);
    }
}

static int apply_to_running(struct sched *sched, struct job *job, const struct sched_event *event,
                            struct error *err)
{
    switch (event->kind) {
    case EVENT_CANCEL:
        return cancel_running(sched, job, event->force);
    case EVENT_SIGNAL:
        emit(sched,
             (struct action){ ACTION_SIGNAL, job->id, job->attempt, .signal = event->signal });
        return 0;
    case EVENT_ENDED:
        return job_end_attempt(sched, job, event->outcome);
    case EVENT_UNSTARTED:
        return undo_start(sched, job);
    case EVENT_HOLD:
        return wrong_state(job, "only a waiting job can be held; `tessel signal STOP` freezes one",
                           err);
    default:
        return wrong_state(job, "no longer waits", err);
    }
}

int job_apply(struct sched *sched, struct job *job, const struct sched_event *event,
              struct error *err)
{
    if (job->sent)
        return away_apply(sched, job, event, err);
    if (is_offer(job) && event->kind != EVENT_CANCEL)
        return error_set(err, EALREADY, "an offer can only be withdrawn");
    return job->run && !is_offer(job) ? apply_to_running(sched, job, event, err)
                                      : apply_to_waiting(sched, job, event, err);
}
