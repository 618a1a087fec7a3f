#include "sched/sched.h"

#include <assert.h>
#include <inttypes.h>

#include "sched/batch.h"
#include "sched/group.h"
#include "sched/jobs.h"
#include "sched/lane.h"
#include "sched/ledger.h"
#include "sched/lifecycle.h"
#include "sched/limit.h"
#include "sched/memory.h"
#include "sched/pass.h"
#include "sched/place.h"
#include "sched/price.h"
#include "sched/quota.h"
#include "sched/recent.h"
#include "sched/reclaim.h"
#include "sched/reserve.h"
#include "sched/shapes.h"
#include "sched/share.h"
#include "sched/verdict.h"

static void relocate(struct sched *sched, struct run *list)
{
    for (struct run *run = list; run; run = run->next) {
        run_locate(sched, run);
        limit_charge(sched, run, +1);
        quota_charge(sched, run, +1);
        if (!run->claim)
            ledger_book(sched, &sched->booked, run, +1);
    }
}

/* Works out all that follows from the machine, the drains and the settings. Running jobs keep what
 * they have, even where the machine now has less. */
static void bind(struct sched *sched)
{
    const struct machine *machine = sched->machine;
    assert(machine->n_nodes > 0 && machine->n_counted <= COUNTED_MAX);
    sched->n_resources = machine_n_resources(machine);
    sched->n_demands = sched->n_resources + DEMAND_EXTRA;
    sched->n_keys = sched->n_demands + KEY_EXTRA;
    sched->card_facts = place_appraise_cards(machine);

    sched->limited = memcmp(&sched->settings.per_user, &(struct user_limits){ 0 },
                            sizeof(struct user_limits)) != 0;
    for (size_t i = 0; i < COUNT_OF(sched->droughts); i++)
        sched->droughts[i] = (struct drought){ .since = NEVER };

    quota_bind(sched);
    limit_bind(sched);
    ledger_init(&sched->idle, machine);
    ledger_init(&sched->drained, machine);
    ledger_init(&sched->booked, machine);
    for (size_t i = 0; i < sched->drains.count; i++)
        ledger_drain(sched, &sched->drained, &sched->drains.items[i]);
    ledger_assign(&sched->booked, &sched->drained);
    memory_book_outside(sched);
    MAP_FOREACH(struct group, group, &sched->groups)
        group_bind(sched, group);
    relocate(sched, sched->runs);
    relocate(sched, sched->claims);
    shapes_bind(sched);
    price_bind(sched);
}

static void unbind(struct sched *sched)
{
    MAP_FOREACH(struct group, group, &sched->groups)
        group_unbind(sched, group);
    reserve_clear(sched);
    quota_unbind(sched);
    price_unbind(sched);
    shapes_unbind(sched);
    lane_forget_filters(sched);
    ledger_free(&sched->idle);
    ledger_free(&sched->drained);
    ledger_free(&sched->booked);
    free(sched->card_facts);
}

static void reconfigure(struct sched *sched, const struct sched_event *event)
{
    bool was_governed = sched->governed;
    unbind(sched);
    if (event->kind == EVENT_MACHINE) {
        machine_free(sched->machine);
        sched->machine = event->machine;
    } else if (event->kind == EVENT_SETTINGS) {
        sched->settings = *event->settings;
        verdict_forget(sched);
    } else {
        drains_free(&sched->drains);
        for (size_t i = 0; i < event->drains->count; i++)
            drains_append(&sched->drains, event->drains->items[i]);
    }
    bind(sched);
    if (sched->governed != was_governed)
        jobs_each(sched, job_regroup);
}

struct sched *sched_new(struct machine *machine, const struct sched_settings *settings)
{
    struct sched *sched = xcalloc(1, sizeof *sched);
    sched->machine = machine;
    sched->settings = *settings;
    sched->precedents = xcalloc(PRECEDENTS, sizeof *sched->precedents);
    bind(sched);
    return sched;
}

static void forget_actions(struct sched *sched)
{
    while (sched->n_keepsakes)
        free(sched->keepsakes[--sched->n_keepsakes]);
    sched->n_actions = 0;
}

void sched_free(struct sched *sched)
{
    if (!sched)
        return;
    jobs_each(sched, job_forget);
    job_cancel_doomed(sched); /* frees the notices, which no batch is left to take */
    MAP_FOREACH(struct user, user, &sched->users) {
        map_remove(&sched->users, user);
        free(user);
    }
    unbind(sched);
    verdict_forget(sched);
    forget_actions(sched);
    recent_forget_projects(sched);
    shapes_forget(sched);
    machine_free(sched->machine);
    drains_free(&sched->drains);
    free(sched->precedents);
    free(sched->to_recheck.ids);
    free(sched->doomed.ids);
    free(sched->changed_likes.ids);
    free(sched->backing_off);
    free(sched->outbound.ids);
    free(sched->keepsakes);
    free(sched->actions);
    free(sched);
}

static int apply_to_job(struct sched *sched, const struct sched_event *event, struct error *err)
{
    int64_t id = event->kind == EVENT_EDIT ? event->job->id : event->id;
    struct job *job = jobs_find(sched, id);
    if (job && job_is_staged(job) && event->kind == EVENT_CANCEL) {
        job_forget(sched, job);
        return 0;
    }
    if (!job || job_is_staged(job))
        return error_set(err, ENOENT, "job %" PRId64 " is finished or unknown", id);
    return event->kind == EVENT_EDIT ? job_edit(sched, job, event->job, err)
                                     : job_apply(sched, job, event, err);
}

static int dispatch(struct sched *sched, const struct sched_event *event, struct error *err)
{
    switch (event->kind) {
    case EVENT_SUBMIT:
        return job_submit(sched, event->job, err);
    case EVENT_RESTORE:
        job_restore(sched, event->job);
        return 0;
    case EVENT_MACHINE:
    case EVENT_SETTINGS:
    case EVENT_DRAINS:
        reconfigure(sched, event);
        return 0;
    case EVENT_HISTORY:
        recent_restore(sched, event->recent);
        return 0;
    case EVENT_VERDICT:
        verdict_apply(sched, event->verdict);
        return 0;
    case EVENT_MEMORY:
        memory_note_use(sched, event->memory);
        return 0;
    case EVENT_OWNER:
        group_set_owner_unknown(sched, event->id, event->unknown);
        return 0;
    case EVENT_PASS:
        pass_run(sched);
        return 0;
    case EVENT_PUBLISH:
        return batch_publish(sched, event->id)
                   ? 0
                   : error_set(err, ENOENT, "submission %" PRId64 " is not staged", event->id);
    default:
        return apply_to_job(sched, event, err);
    }
}

/* So does the end of a job, as opposed to that of an attempt. */
static bool changes_demand(enum sched_event_kind kind)
{
    return kind == EVENT_SUBMIT || kind == EVENT_EDIT || kind == EVENT_MACHINE ||
           kind == EVENT_SETTINGS || kind == EVENT_HOLD || kind == EVENT_RELEASE ||
           kind == EVENT_PUBLISH;
}

int sched_apply(struct sched *sched, const struct sched_event *event, int64_t now,
                struct actions *ret, struct error *err)
{
    forget_actions(sched);
    sched->now = now;
    sched->regroup_budget = SLICE_JOBS;
    sched->epoch += changes_demand(event->kind);
    int result = dispatch(sched, event, err);
    *ret = (struct actions){ sched->actions, sched->n_actions };
    return result;
}

int sched_forecast(struct sched *sched, const struct sched_job *told, int64_t now,
                   struct reason *ret_reason, struct grant *ret_grant, struct error *err)
{
    struct group *group;
    sched->now = now;
    if (job_find_group(sched, told, &group, err) < 0)
        return error_result(err);
    struct job *job = job_add(sched, told, group);
    batch_admit(sched);
    batch_admit_from(sched, job->batch, 1);
    share_plan(sched);
    sched_explain(sched, job->id, now, ret_reason);
    if (ret_reason->code != REASON_STARTING && reclaim_would_help(sched, job))
        reason_set(ret_reason, REASON_RECLAIMING,
                   "would preempt other jobs, and start once they have made room");

    struct ledger ledger;
    if (ret_reason->code == REASON_STARTING && pass_allows_any(sched, job->group, &ledger)) {
        struct run run = { .job = job };
        place_run(sched, &ledger, job->group, &run);
        place_write_grant(sched, &run);
        *ret_grant = run.grant;
        free(run.bookings);
        ledger_free(&ledger);
    }
    job_forget(sched, job);
    return 0;
}

const struct machine *sched_machine(const struct sched *sched)
{
    return sched->machine;
}

const struct grant *sched_grant(const struct sched *sched, int64_t id)
{
    const struct job *job = jobs_find(sched, id);
    return job && job->run ? &job->run->grant : NULL;
}

const struct needs *sched_needs(const struct sched *sched, int64_t id)
{
    const struct job *job = jobs_find(sched, id);
    return job ? &job->group->needs : NULL;
}

int sched_attempt(const struct sched *sched, int64_t id)
{
    const struct job *job = jobs_find(sched, id);
    return job ? job->attempt : 0;
}

size_t sched_count_waiting(const struct sched *sched, int64_t user)
{
    const struct user *known = map_find_id(&sched->users, user);
    return known ? known->n_waiting : 0;
}

size_t sched_count(const struct sched *sched, enum job_state state)
{
    return sched->counts[state];
}

bool sched_has_candidates(const struct sched *sched)
{
    return sched->waiting_lanes != NULL;
}

void sched_each_running(const struct sched *sched, sched_visit_fn *visit, void *context)
{
    for (const struct run *run = sched->runs; run; run = run->next)
        visit(context, run->job->id, &run->job->group->needs, run->started_at);
}

void sched_each_overdue(const struct sched *sched, int64_t cutoff, sched_visit_fn *visit,
                        void *context)
{
    MAP_FOREACH(struct group, group, &sched->groups) {
        const struct job *first =
            group->ready.count && !group->needs.engine && !group->standing.offer
                ? group->ready.jobs[0]
                : NULL;
        if (first && first->ready_since <= cutoff)
            visit(context, first->id, &group->needs, first->ready_since);
    }
}
