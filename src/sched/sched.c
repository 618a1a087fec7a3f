#include "sched/sched.h"

#include <assert.h>
#include <inttypes.h>

#include "sched/group.h"
#include "sched/lane.h"
#include "sched/ledger.h"
#include "sched/lifecycle.h"
#include "sched/pass.h"
#include "sched/place.h"

static void adopt_machine(struct sched *sched, struct machine *machine)
{
    assert(machine->n_nodes > 0 && machine->n_counted <= COUNTED_MAX);
    sched->machine = machine;
    sched->n_resources = machine_n_resources(machine);
    sched->n_demands = sched->n_resources + DEMAND_EXTRA;
    sched->card_facts = place_appraise_cards(machine);
    sched->total_cpu_milli = machine_total(machine, RESOURCE_CPU);
    sched->total_mem = machine_total(machine, RESOURCE_MEM);
    ledger_init(&sched->booked, machine);
    ledger_init(&sched->idle, machine);
}

static void drop_machine(struct sched *sched)
{
    lane_forget_filters(sched);
    ledger_free(&sched->booked);
    ledger_free(&sched->idle);
    free(sched->card_facts);
    machine_free(sched->machine);
}

/* Running jobs keep what they have, even where the new machine has less. */
static void replace_machine(struct sched *sched, struct machine *machine)
{
    MAP_FOREACH(struct group, group, &sched->groups)
        group_unbind(sched, group);
    drop_machine(sched);
    adopt_machine(sched, machine);
    MAP_FOREACH(struct group, group, &sched->groups)
        group_bind(sched, group);
    for (struct run *run = sched->runs; run; run = run->next) {
        run_locate(sched, run);
        ledger_book(sched, &sched->booked, run, +1);
    }
}

struct sched *sched_new(struct machine *machine)
{
    struct sched *sched = xcalloc(1, sizeof *sched);
    adopt_machine(sched, machine);
    return sched;
}

void sched_free(struct sched *sched)
{
    if (!sched)
        return;
    MAP_FOREACH(struct job, job, &sched->jobs)
        job_forget(sched, job);
    MAP_FOREACH(struct user, user, &sched->users) {
        map_remove(&sched->users, user);
        free(user);
    }
    drop_machine(sched);
    free(sched->actions);
    free(sched);
}

static int dispatch(struct sched *sched, const struct sched_event *event, int64_t now,
                    struct error *err)
{
    switch (event->kind) {
    case EVENT_SUBMIT:
        return job_submit(sched, event->job, err);
    case EVENT_RESTORE:
        job_restore(sched, event->job);
        return 0;
    case EVENT_MACHINE:
        replace_machine(sched, event->machine);
        return 0;
    case EVENT_PASS:
        pass_run(sched, now);
        return 0;
    default:
        break;
    }
    struct job *job = map_find_id(&sched->jobs, event->id);
    if (!job)
        return error_set(err, ENOENT, "job %" PRId64 " is finished or unknown", event->id);
    return job_apply(sched, job, event, now, err);
}

int sched_apply(struct sched *sched, const struct sched_event *event, int64_t now,
                struct actions *ret, struct error *err)
{
    sched->n_actions = 0;
    int result = dispatch(sched, event, now, err);
    *ret = (struct actions){ sched->actions, sched->n_actions };
    return result;
}

const struct machine *sched_machine(const struct sched *sched)
{
    return sched->machine;
}

size_t sched_count(const struct sched *sched, enum job_state state)
{
    return sched->counts[state];
}
