/* The entry points that change the scheduler, and its set-up. */
#include <inttypes.h>

#include "sched/core/core.h"
#include "sched/queue/outside.h"
#include "sched/quota/outside.h"

static void relocate(struct sched *sched, struct run *list)
{
    for (struct run *run = list; run; run = run->next) {
        run_rebind(sched, run);
        queue_charge_owners(sched, run, +1);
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
    place_bind(sched);
    agenda_bind(sched);
    quota_bind(sched);
    queue_bind(sched);
    reserve_clear(sched);
    relocate(sched, sched->place->runs);
    relocate(sched, sched->place->claims);
    outside_charge(sched, +1);
    price_bind(sched);
}

static void unbind(struct sched *sched)
{
    queue_unbind(sched);
    quota_unbind(sched);
    agenda_unbind(sched);
    place_unbind(sched);
}

static void reconfigure(struct sched *sched, const struct sched_event *event)
{
    bool had_quotas = sched->quota->enabled;
    unbind(sched);
    if (event->kind == EVENT_MACHINE) {
        machine_free(sched->machine);
        sched->machine = event->machine;
    } else if (event->kind == EVENT_SETTINGS) {
        sched->settings = *event->settings;
        policy_forget(sched);
    } else if (event->kind == EVENT_BUDGETS) {
        quota_set_spent(sched, event->spent);
    } else {
        drains_free(&sched->drains);
        for (size_t i = 0; i < event->drains->count; i++)
            drains_append(&sched->drains, event->drains->items[i]);
    }
    bind(sched);
    if (sched->quota->enabled != had_quotas)
        regroup_all(sched);
}

struct sched *sched_new(struct machine *machine, const struct sched_settings *settings)
{
    struct sched *sched = xmalloc(sizeof *sched);
    *sched = (struct sched){ .machine = machine,
                             .settings = *settings,
                             .place = place_new(),
                             .agenda = agenda_new(),
                             .quota = quota_new(),
                             .queue = queue_new(),
                             .calendar = calendar_new(),
                             .preempt = preempt_new() };
    bind(sched);
    return sched;
}

static void forget_actions(struct sched *sched)
{
    while (sched->n_copies)
        free(sched->copies[--sched->n_copies]);
    while (sched->n_actions)
        json_decref(sched->actions[--sched->n_actions].memo.value);
}

void sched_free(struct sched *sched)
{
    if (!sched)
        return;
    jobs_begin_sweep(sched);
    jobs_sweep(sched, job_forget, SIZE_MAX);
    while (batch_has_backlog(sched)) /* frees the notices, which no batch is left to take */
        job_cancel_doomed(sched);
    unbind(sched);
    preempt_free(sched);
    calendar_free(sched);
    queue_free(sched);
    quota_free(sched);
    agenda_free(sched);
    place_free(sched);
    machine_free(sched->machine);
    drains_free(&sched->drains);
    forget_actions(sched);
    free(sched->outside.items);
    json_decref(sched->plan);
    free(sched->copies);
    free(sched->actions);
    free(sched);
}

static int apply_to_job(struct sched *sched, const struct sched_event *event, struct error *err)
{
    int64_t id =
        event->kind == EVENT_EDIT || event->kind == EVENT_RULES ? event->job->id : event->id;
    struct job *job = jobs_find(sched, id);
    if (job && job_is_staged(job) && event->kind == EVENT_CANCEL) {
        job_forget(sched, job);
        return 0;
    }
    if (!job || job_is_staged(job))
        return error_set(err, ENOENT, "job %" PRId64 " is finished or unknown", id);
    if (event->kind == EVENT_RULES)
        return job_change_rules(sched, job, event->job);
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
    case EVENT_BUDGETS:
    case EVENT_DRAINS:
        reconfigure(sched, event);
        return 0;
    case EVENT_BOOK:
    case EVENT_REBOOK:
    case EVENT_UNBOOK:
        return bookings_apply(sched, event, err);
    case EVENT_RECALL:
        memo_recall(sched, event->memo);
        return 0;
    case EVENT_VERDICT:
        pass_follow_verdict(sched, event->verdict);
        return 0;
    case EVENT_MEMORY:
        regroup_for_memory_use(sched, event->memory);
        return 0;
    case EVENT_OUTSIDE:
        outside_replace(sched, event->outside);
        return 0;
    case EVENT_OWNER:
    case EVENT_SUSPEND:
    case EVENT_THROTTLE:
        group_block_owner(sched, event);
        return 0;
    case EVENT_STANDING:
        if (limit_set_standing(sched, event->id, event->standing)) {
            unbind(sched);
            bind(sched);
            sched->epoch++;
        }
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

/* The end of a job changes it too, though not the end of a mere attempt; see job_finish(). */
static bool changes_demand(enum sched_event_kind kind)
{
    return kind == EVENT_SUBMIT || kind == EVENT_EDIT || kind == EVENT_MACHINE ||
           kind == EVENT_SETTINGS || kind == EVENT_HOLD || kind == EVENT_RELEASE ||
           kind == EVENT_PUBLISH || kind == EVENT_RULES || kind == EVENT_BEGIN ||
           kind == EVENT_BUDGETS;
}

int sched_apply(struct sched *sched, const struct sched_event *event, int64_t now,
                struct actions *ret, struct error *err)
{
    forget_actions(sched);
    sched->now = now;
    sched->regroup_budget = SLICE_JOBS;
    sched->epoch += changes_demand(event->kind);
    if (event->kind != EVENT_REBOOK)
        bookings_update(sched);
    int result = dispatch(sched, event, err);
    assert(result == 0 || !sched->n_actions);
    *ret = (struct actions){ sched->actions, sched->n_actions };
    return result;
}

int sched_forecast(struct sched *sched, const struct sched_job *given, int64_t now,
                   struct reason *ret_reason, struct grant *ret_grant, struct error *err)
{
    struct group *group;
    sched->now = now;
    bookings_update(sched);
    if (job_find_group(sched, given, &group, err) < 0)
        return error_result(err);
    struct job *job = job_add(sched, given, group);
    batch_admit_from(sched, job->batch, 1);
    order_plan(sched);
    sched_explain(sched, job->id, now, ret_reason);
    if (ret_reason->code != REASON_STARTING && reclaim_would_help(sched, job))
        reason_set(ret_reason, REASON_RECLAIMING,
                   "would preempt other jobs, and start once they have made room");

    struct ledger ledger;
    if (ret_reason->code == REASON_STARTING && select_allows_any(sched, job->group, &ledger)) {
        struct run run = { .job = job };
        place_run(sched, &ledger, job->group, &run);
        place_write_grant(sched, &run);
        *ret_grant = run.grant;
        free(run.holds);
        ledger_free(&ledger);
    }
    job_forget(sched, job);
    return 0;
}

int64_t sched_longest_limit(struct sched *sched, int64_t user, const struct needs *needs)
{
    if (!machine_has_partition_rules(sched->machine))
        return NEVER;
    struct needs brief = *needs;
    brief.time_ms = 1;
    struct group *group = group_join(sched, (struct group_traits){ .user = user }, &brief);
    int64_t longest = 0;
    for (size_t node = group->lane->first_node; node < group->lane->end_node; node++)
        if (fit_on_node(sched, &sched->place->idle, group, node))
            longest = MAX(longest, sched->machine->nodes[node].max_time_ms ?: NEVER);
    group_leave(sched, group);
    return longest;
}

void sched_quota_figures(struct sched *sched, size_t node, int64_t now, struct quota_figures *ret)
{
    sched->now = now;
    bookings_update(sched);
    order_plan(sched);
    share_figures(sched, node, ret);
    for (size_t i = 0; i < sched->quota->n_dimensions; i++)
        ret[i].outside = quota_outside(sched, &sched->quota->branches[node], i);
}
