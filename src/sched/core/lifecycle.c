/* Changes of a job's state, and the actions that record them. */
#include <inttypes.h>

#include "sched/core/core.h"

static const struct reason no_reason = { .code = REASON_NONE };

static bool is_offer(const struct job *job)
{
    return job->group->traits.offer;
}

static void set_state(struct sched *sched, struct job *job, enum job_state state)
{
    assert(!job_state_is_final(job->state));
    if (state != JOB_PENDING)
        claim_drop(sched, job);
    jobs_tally(sched, job, -1);
    job->state = state;
    jobs_tally(sched, job, +1);
    batch_file_job(sched, job);
    if ((state == JOB_RUNNING || state == JOB_PAUSED) && !(job->run && job->run->preparing))
        depend_note_start(sched, job);
}

static void record(struct sched *sched, const struct job *job, const struct reason *reason,
                   const struct outcome *outcome)
{
    bool held_back = job->batch && batch_holds_back(job->batch) && !job->admitted;
    if (!is_offer(job) && !job_is_staged(job))
        emit(sched, (struct action){ ACTION_RECORD, job->id, job->attempt, .state = job->state,
                                     .reason = reason, .outcome = outcome,
                                     .time = held_back ? 0 : job->ready_since });
}

int job_move_to(struct sched *sched, struct job *job, enum job_state state)
{
    set_state(sched, job, state);
    record(sched, job, &no_reason, NULL);
    return 0;
}

void run_charge(struct sched *sched, const struct run *run, int sign)
{
    queue_charge_owners(sched, run, sign);
    if (run->claim)
        return;
    run_book(sched, run, sign);
    group_charge(sched, run, sign);
}

void run_close(struct sched *sched, struct job *job)
{
    run_charge(sched, job->run, -1);
    run_free(sched, TAKE(job->run));
}

static void remove_job(struct sched *sched, struct job *job)
{
    assert(!job->claim);
    if (job->run)
        run_close(sched, job);
    jobs_tally(sched, job, -1);
    depend_note_end(sched, job);
    batch_leave(sched, job);
    namesakes_set(sched, job, NULL);
    similar_leave(sched, job);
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

static const struct reason *doom_reason(struct sched *sched, struct cause cause)
{
    struct reason reason;
    reason_set(&reason, REASON_DEPENDENCY_FAILED, "it was to follow %sjob %" PRId64 ", which %s",
               cause.succeeded ? "a failure of " : "", cause.id,
               cause.succeeded ? "succeeded" : "did not succeed");
    return copy_for_action(sched, &reason, sizeof reason);
}

void job_cancel_doomed(struct sched *sched)
{
    const struct reason *reason = NULL;
    size_t budget = SLICE_JOBS;
    struct cause cause, last_cause = { 0 };
    for (struct job *job; (job = batch_next_doomed(sched, &budget, &cause)); last_cause = cause) {
        if (cause.id != last_cause.id || cause.succeeded != last_cause.succeeded)
            reason = doom_reason(sched, cause);
        end_one(sched, job, JOB_CANCELLED, reason, NULL);
    }
    sched->epoch += reason != NULL;
}

int job_finish(struct sched *sched, struct job *job, enum job_state state,
               const struct reason *reason, const struct outcome *outcome)
{
    /* A backlog is left to the passes, or each of many ends in a row would do a slice of it. */
    bool backlog = batch_has_backlog(sched);
    sched->epoch++;
    end_one(sched, job, state, reason, outcome);
    if (!backlog)
        job_cancel_doomed(sched);
    return 0;
}

static struct group_traits traits_of(const struct sched *sched, const struct sched_job *given)
{
    return (struct group_traits){ .user = given->user,
                                  .priority = given->priority,
                                  .next = given->next,
                                  .offer = given->id >= FIRST_OFFER_ID,
                                  .non_preemptible =
                                      job_is_non_preemptible(sched, given->needs, given->attached),
                                  .speculative = given->id >= FIRST_OFFER_ID && !given->earnest };
}

int job_find_group(struct sched *sched, const struct sched_job *given, struct group **ret,
                   struct error *err)
{
    struct group *group = group_join(sched, traits_of(sched, given), given->needs);
    if (group->can_fit) {
        *ret = group;
        return 0;
    }
    refusal_explain(sched, group, err);
    group_leave(sched, group);
    return error_result(err);
}

bool sched_is_too_big(struct sched *sched, const struct sched_job *given)
{
    struct group *group = group_join(sched, traits_of(sched, given), given->needs);
    bool too_big = !group->can_fit && refusal_is_for_size(sched, group);
    group_leave(sched, group);
    return too_big;
}

static struct job *add_job(struct sched *sched, const struct sched_job *given, struct group *group,
                           bool restored)
{
    assert(!job_state_is_final(given->state));
    struct job *job = xmalloc(sizeof *job);
    *job = (struct job){ .id = given->id,
                         .submitted_at = given->submitted_at,
                         .ready_since =
                             restored ? given->ready_since ?: given->submitted_at : sched->now,
                         .requeued_at = given->evicted_at,
                         .was_ready = given->ready_since != 0,
                         .group = group,
                         .attempt = given->attempt,
                         .excused = given->excused,
                         .evictions = given->evictions,
                         .losses = given->losses,
                         .state = given->state,
                         .requeue = given->requeue,
                         .attached = given->attached,
                         .client_away = given->attached && restored,
                         .sent = given->sent,
                         .cancelling = given->sent && given->stopping };
    jobs_insert(sched, job);
    similar_join(sched, job, given);
    begin_set(sched, job, given->begin_at);
    namesakes_set(sched, job, given->name);
    if (given->evicted_at)
        backoff_begin(sched, job, given->evicted_at);
    /* A doomed job needs a batch only if it cannot be cancelled at once. */
    if (given->staged ||
        (given->doomed_by ? restored : given->rules && rules_are_set(given->rules)))
        batch_join(sched, job, given);
    jobs_tally(sched, job, +1);
    job_regroup(sched, job);
    batch_file_job(sched, job);
    return job;
}

struct job *job_add(struct sched *sched, const struct sched_job *given, struct group *group)
{
    assert(job_state_is_waiting(given->state) &&
           !(given->staged && (given->offer || given->retried)));
    return add_job(sched, given, group, false);
}

/* A job that fits in its lease starts at once. A larger one waits as any other job would. */
static void take_over_lease(struct sched *sched, struct job *job, struct job *offer)
{
    const struct group *asked = job->group, *leased = offer->group;
    bool within =
        fit_shortfalls(sched, asked->demand, leased->demand) == 0 &&
        asked->branch == leased->branch && !asked->room &&
        (asked->lane == leased->lane || !sched->calendar->n_reservations) &&
        group_key(sched, asked, KEY_TIME_LIMIT) <= group_key(sched, leased, KEY_TIME_LIMIT);
    job_forget(sched, offer);
    batch_admit(sched);
    batch_admit_from(sched, job->batch, 1);
    AUTO(ledger_free) struct ledger ledger;
    reserve_ledger(sched, 0, group_run_time(asked), TIER_WITHIN, &ledger);
    ledger.caps = quota_caps(sched, asked->lane, TIER_BORROWING);
    if (within && heap_has(&asked->ready, job) && limit_allows(sched, asked) &&
        fit_anywhere(sched, &ledger, asked))
        job_start(sched, job, &ledger);
}

static void take_over_age(struct sched *sched, struct job *job, struct job *offer)
{
    job->ready_since = offer->ready_since;
    emit(sched, (struct action){ ACTION_READY, job->id, .time = job->ready_since });
    job_forget(sched, offer);
    group_requeue(sched, job->group);
}

int job_submit(struct sched *sched, const struct sched_job *given, struct error *err)
{
    struct job *offer = given->offer ? jobs_find(sched, given->offer) : NULL;
    if (given->offer && (!offer || (!offer->run && !given->earnest) || !is_offer(offer)))
        return error_set(err, ENOENT, "offer %" PRId64 " holds no lease", given->offer);
    struct group *group;
    if (job_find_group(sched, given, &group, err) < 0)
        return error_result(err);
    struct job *job = job_add(sched, given, group);
    if (!offer || offer->group->traits.speculative) /* or it was counted with its offer */
        shapes_note(sched, job->group);
    record(sched, job, &no_reason, NULL);
    if (offer && !offer->run)
        take_over_age(sched, job, offer);
    else if (offer && !given->doomed_by)
        take_over_lease(sched, job, offer);
    else if (offer)
        job_forget(sched, offer);
    return given->doomed_by && !given->staged
               ? job_finish(sched, job, JOB_CANCELLED,
                            doom_reason(sched, (struct cause){ .id = given->doomed_by }), NULL)
               : 0;
}

void job_announce_limit(struct sched *sched, const struct job *job)
{
    emit(sched, (struct action){ ACTION_LIMIT, job->id, .time = run_limit(job->run) });
}

static void emit_interruption(struct sched *sched, const struct job *job, enum action_kind kind)
{
    emit(sched,
         (struct action){ kind, job->id, job->attempt, .interruption = job->run->interruption });
}

/* After a restart: these actions may have been stored but never carried out. */
static void repeat_actions(struct sched *sched, const struct job *job)
{
    const struct run *run = job->run;
    if (run_limit(run))
        job_announce_limit(sched, job);
    if (run->stopping)
        emit(sched, (struct action){ .kind = ACTION_STOP, .id = job->id, .attempt = job->attempt });
    else if (run->requeueing)
        emit(sched, (struct action){ .kind = ACTION_REQUEUE, .id = job->id });
    else if (run->interruption.for_job)
        emit_interruption(sched, job,
                          run->evicted  ? ACTION_EVICT
                          : run->paused ? ACTION_PAUSE
                                        : ACTION_RESUME);
}

void job_restore(struct sched *sched, const struct sched_job *given)
{
    struct job *job =
        add_job(sched, given, group_join(sched, traits_of(sched, given), given->needs), true);
    if (job->state == JOB_PENDING && given->grant && !job->doomed && !job->begin_at && !job->wait)
        claim_restore(sched, job, given->grant);
    if (job_state_is_waiting(job->state) || job->sent)
        return;
    job->run = run_open(
        sched,
        (struct run){ job, .started_at = given->started_at, .interruption = given->interruption,
                      .paused = job->state == JOB_PAUSED, .stopping = given->stopping,
                      .evicted = given->evicted, .requeueing = given->requeueing,
                      .to_hold = given->to_hold, .rebooted = given->rebooted,
                      .right = memo_right_of(sched, job->id), .epoch = sched->epoch,
                      .cut_ms = memo_cut_of(sched, job->id) });
    job->run->preparing = given->preparing;
    run_find_room(job->run);
    run_restore_grant(sched, job->run, given->grant);
    run_charge(sched, job->run, +1);
    repeat_actions(sched, job);
}

static int check_longer_limit(struct sched *sched, const struct run *run, int64_t limit_ms,
                              struct error *err)
{
    if (!run_limit(run) || (limit_ms && limit_ms <= run_limit(run)))
        return 0;
    int64_t end = end_of_limit(sched, run->started_at + run->interruption.paused_ms, limit_ms);
    const struct step *step = agenda_obstacle(sched, run, run->paused ? NEVER : end, 0);
    int64_t delayed = reserve_delayed_by(sched, run, limit_ms);
    if (step) {
        AUTO_FREE char *clause = booking_describe_step(sched, run->job->group, step, sched->now);
        return error_set(err, EPERM,
                         "that time limit would overlap %s; only an administrator can allow that",
                         clause);
    }
    if ((run_is_exempt(run) || run->cut_ms) &&
        run_deadline_with(run, limit_ms) > run->exempt_until && !queue_owners_allow_run(sched, run))
        return error_set(err, EPERM,
                         "it would outlast its booking, and the limits of its owner or project "
                         "leave no room for that; only an administrator can allow it");
    if (delayed)
        return error_set(err, EPERM,
                         "its room is being kept for %s, which a longer time limit would delay; "
                         "only an administrator can allow that",
                         sched_job_label(delayed).text);
    return 0;
}

static int edit_running(struct sched *sched, struct job *job, const struct sched_job *given,
                        struct error *err)
{
    struct group *group = group_join(sched, traits_of(sched, given), given->needs);
    if (!group_same_room(group, job->group) || given->next != job->group->traits.next) {
        group_leave(sched, group);
        return error_set(err, EALREADY, "it is running, so only its time limit can change");
    }
    struct run *run = job->run;
    int64_t limit_ms = given->needs->time_ms;
    bool stays_cut = run->cut_ms && limit_ms == job->group->needs.time_ms;
    if (!stays_cut && !given->by_admin && check_longer_limit(sched, run, limit_ms, err) < 0) {
        group_leave(sched, group);
        return error_result(err);
    }
    if (!stays_cut)
        reserve_note_limit(sched, run, limit_ms);
    if (!stays_cut && run->cut_ms) {
        run_charge(sched, run, -1);
        run->cut_ms = 0;
        run_charge(sched, run, +1);
        memo_save(sched);
    }
    job_move_to_group(sched, job, group);
    job_regroup(sched, job);
    job_announce_limit(sched, job);
    return 0;
}

int job_edit(struct sched *sched, struct job *job, const struct sched_job *change,
             struct error *err)
{
    struct sched_job given = *change;
    struct group *group;
    given.attached = job->attached;
    if (job->sent)
        return remote_apply(sched, job, &(struct sched_event){ .kind = EVENT_EDIT }, err);
    if (job->run)
        return edit_running(sched, job, &given, err);
    if (job_find_group(sched, &given, &group, err) < 0)
        return error_result(err);
    if (reserve_find(sched, job->id) && !group_same_room(group, job->group))
        reserve_forget(sched, job->id);
    job_move_to_group(sched, job, group);
    job_regroup(sched, job);
    return 0;
}

int job_change_rules(struct sched *sched, struct job *job, const struct sched_job *given)
{
    claim_drop(sched, job);
    batch_change_rules(sched, job, given);
    return 0;
}

void job_start_at(struct sched *sched, struct job *job, const struct run *place)
{
    claim_drop(sched, job);
    assert(job->state == JOB_PENDING && !job->run && !job->doomed && !job_is_staged(job));
    struct run *run = job->run =
        run_open(sched, (struct run){ job, .started_at = sched->now, .right = place->right,
                                      .epoch = sched->epoch, .node = place->node,
                                      .holds = place->holds, .n_holds = place->n_holds });
    run_find_room(run);
    place_write_grant(sched, run);
    job->attempt++;
    run->preparing = sched->settings.starts_with_hook && !is_offer(job);
    set_state(sched, job, JOB_RUNNING);
    run_charge(sched, run, +1);
    batch_note_start(sched, job);
    if (run->grant.exclusive) /* the others leave its cores before it comes */
        cores_settle(sched);
    emit(sched,
         (struct action){ is_offer(job) ? ACTION_LEASE : ACTION_START, job->id, job->attempt,
                          .grant = &run->grant, .time = MAX(job->ready_since, job->requeued_at) });
    record(sched, job, &no_reason, NULL);
    if (run->room && !is_offer(job))
        bookings_cut_limit(sched, run);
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
    emit_interruption(sched, job, ACTION_EVICT);
}

void job_pause(struct sched *sched, struct job *job, int64_t for_job)
{
    job->run->interruption.for_job = for_job;
    job->run->interruption.paused_at = sched->now;
    mark_run(sched, job, &job->run->paused, true);
    emit_interruption(sched, job, ACTION_PAUSE);
}

void job_resume(struct sched *sched, struct job *job)
{
    struct interruption *interruption = &job->run->interruption;
    interruption->paused_ms += MAX(0, sched->now - interruption->paused_at);
    interruption->paused_at = 0;
    mark_run(sched, job, &job->run->paused, false);
    emit_interruption(sched, job, ACTION_RESUME);
}

static int cancel_waiting(struct sched *sched, struct job *job)
{
    static const struct reason reason = { .code = REASON_CANCELLED,
                                          .text = "cancelled before it started" };
    return job_finish(sched, job, JOB_CANCELLED, &reason, NULL);
}

static int cancel_running(struct sched *sched, struct job *job, bool force)
{
    mark_run(sched, job, &job->run->stopping, true);
    emit(sched, (struct action){ ACTION_STOP, job->id, job->attempt, .force = force });
    return 0;
}

static int requeue_running(struct sched *sched, struct job *job, bool hold, struct error *err)
{
    if (job->attached)
        return error_set(err, EALREADY, "it runs under `tessel run`; type that command again");
    if (job->run->stopping)
        return error_set(err, EALREADY, "it is being cancelled");
    job->run->to_hold = hold;
    mark_run(sched, job, &job->run->requeueing, true);
    if (!job->run->evicted) /* or it has been asked already, and keeps that grace */
        emit(sched, (struct action){ .kind = ACTION_REQUEUE, .id = job->id });
    return 0;
}

void job_announce(struct sched *sched, struct job *job, enum job_state state)
{
    struct reason reason;
    set_state(sched, job, state);
    sched_explain(sched, job->id, sched->now, &reason);
    record(sched, job, copy_for_action(sched, &reason, sizeof reason), NULL);
}

/* The run keeps its `started_at`, since the plans that were made for it allow for the hook. */
static int end_preparing(struct sched *sched, struct job *job, int64_t at)
{
    struct run *run = job->run;
    int64_t took_ms = attempt_run_ms(run->started_at, run->interruption, sched->now);
    if (run->preparing)
        emit(sched, (struct action){ ACTION_PREPARED, job->id, job->attempt,
                                     .time = MAX(0, MIN(took_ms, at - run->started_at)) });
    run->preparing = false;
    depend_note_start(sched, job);
    return 0;
}

static int undo_start(struct sched *sched, struct job *job)
{
    bool cancelled = job->run->stopping, to_hold = job->run->to_hold;
    emit(sched,
         (struct action){ .kind = ACTION_DROP_ATTEMPT, .id = job->id, .attempt = job->attempt });
    run_close(sched, job);
    job->attempt--;
    if (cancelled)
        return cancel_waiting(sched, job);
    job->client_away = job->attached; /* its connection went to the shim */
    return job_move_to(sched, job, to_hold ? JOB_HELD : JOB_PENDING);
}

static int wrong_state(const struct job *job, const char *rule, struct error *err)
{
    return error_set(err, EALREADY, "it is %s, and %s", job_state_name(job->state), rule);
}

static int apply_to_waiting(struct sched *sched, struct job *job, const struct sched_event *event,
                            struct error *err)
{
    static const struct reason client_gone = { .code = REASON_CLIENT_GONE,
                                               .text =
                                                   "its `tessel run` went away while it waited" };
    switch (event->kind) {
    case EVENT_HOLD:
        return job_move_to(sched, job, JOB_HELD);
    case EVENT_RELEASE:
        if (job->state == JOB_HELD) {
            job->ready_since = sched->now;
            job->was_ready = false;
        }
        return job_move_to(sched, job, JOB_PENDING);
    case EVENT_CANCEL:
        return cancel_waiting(sched, job);
    case EVENT_BEGIN:
    case EVENT_DEFER:
        if (event->kind == EVENT_DEFER && job->begin_at && !job->deferred)
            return 0; /* its owner has chosen a time */
        job->deferred = event->kind == EVENT_DEFER;
        job->was_ready |= job->deferred;
        if (event->time > sched->now)
            claim_drop(sched, job);
        group_set_ready(sched, job, false); /* its age is part of its group's rank */
        begin_set(sched, job, event->time);
        batch_file_job(sched, job);
        return 0;
    case EVENT_REQUEUE:
        return wrong_state(job, "so in the queue already", err);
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
        emit(sched, (struct action){ ACTION_SIGNAL, job->id, job->attempt, .signal = event->signal,
                                     .target = event->target });
        return 0;
    case EVENT_REQUEUE:
        return requeue_running(sched, job, event->hold, err);
    case EVENT_PREPARED:
        return end_preparing(sched, job, event->time);
    case EVENT_ENDED:
        end_preparing(sched, job, 0);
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
    if (event->kind == EVENT_RENAME) {
        namesakes_set(sched, job, event->name);
        batch_file_job(sched, job);
        return 0;
    }
    if (job->sent)
        return remote_apply(sched, job, event, err);
    if (is_offer(job) && event->kind != EVENT_CANCEL)
        return error_set(err, EALREADY, "an offer can only be withdrawn");
    return job->run && !is_offer(job) ? apply_to_running(sched, job, event, err)
                                      : apply_to_waiting(sched, job, event, err);
}
