#include "sched/run.h"

#include <utlist.h>

#include "sched/cores.h"
#include "sched/group.h"
#include "sched/ledger.h"
#include "sched/limit.h"
#include "sched/quota.h"

void run_charge(struct sched *sched, const struct run *run, int sign)
{
    struct group *group = run->job->group;
    limit_charge(sched, run, sign);
    quota_charge(sched, run, sign);
    if (run->claim)
        return;
    ledger_book(sched, &sched->booked, run, sign);
    sched->market.changes++;
    cores_charge(sched, run, sign);
    sched->n_leaving += run_is_leaving(run) ? (size_t)sign : 0;
    sched->n_paused += run->paused && !run_is_leaving(run) ? (size_t)sign : 0;
    group->n_running += (size_t)sign;
    group->served_at = MAX(group->served_at, run->started_at);
    group_requeue(sched, group);
}

struct run *run_open(struct sched *sched, struct job *job, int64_t started_at)
{
    job->run = xcalloc(1, sizeof *job->run);
    job->run->job = job;
    job->run->started_at = started_at;
    DL_APPEND(sched->runs, job->run);
    return job->run;
}

void run_free(struct run *run)
{
    grant_free(&run->grant);
    free(run->bookings);
    free(run);
}

void run_close(struct sched *sched, struct job *job)
{
    struct run *run = TAKE(job->run);
    run_charge(sched, run, -1);
    DL_DELETE(sched->runs, run);
    run_free(run);
}

int64_t run_deadline(const struct run *run)
{
    int64_t limit = run->job->group->needs.time_ms;
    return limit && !run->paused ? run->started_at + run->interruption.paused_ms + limit : NEVER;
}
