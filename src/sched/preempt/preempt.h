/* preempt.h - which running jobs should be evicted or paused, and for whom.
 *
 * This part only makes plans, and core/ carries them out. All of it needs order_plan(). */
#pragma once

#include "sched/calendar/calendar.h"

struct victim {
    struct run *run;
    bool pause; /* only its CPUs are needed */
    bool over_share;
};

/* It starts as { 0 }, and must be freed even if no plan was found. */
struct preempt_plan {
    struct victim *victims;
    size_t n_victims;
    struct job *job; /* which waits or is paused */
    enum right right;
    struct run place; /* only its node and holds: where a waiting job then fits */
};

void preempt_plan_free(struct preempt_plan *plan);

/* reclaim.c: each returns whether it found a plan. */

/* For the first waiting job, or paused job, that the right can help. */
bool reclaim_for_first(struct sched *sched, enum right right, struct preempt_plan *ret);
bool reclaim_for_paused(struct sched *sched, enum right right, struct preempt_plan *ret);
/* For a job whose reservation is blocked by paused jobs. */
bool reclaim_for_reservations(struct sched *sched, struct preempt_plan *ret);
/* For a job that a policy script has picked, by the strongest right that it has. */
bool reclaim_for_pick(struct sched *sched, struct job *job, struct preempt_plan *ret);
/* Whether the next pass would preempt for the job, if no other came first. */
bool reclaim_would_help(struct sched *sched, struct job *job);

/* victims.c */

/* Looks for the victims that lose the least work and let the job fit beside `base`, which must hold
 * no run that is leaving. The plan may need none. For a paused job, others are only paused. */
bool victims_choose(struct sched *sched, struct job *job, enum right right,
                    const struct ledger *base, struct preempt_plan *ret);

/* rights.c: who may take room from whom. */

struct preempt_request {
    const struct group *group;
    enum right right;
    int64_t wants[DIMENSIONS_MAX];
};

/* Lowers `caps` to what a job of the project can take by that right. */
void rights_cap(const struct sched *sched, const struct branch *project, enum right right,
                int64_t *caps);
/* A quick test of whether any job of the project could preempt the run by that right. */
bool rights_may_reach(const struct sched *sched, const struct branch *project, enum right right,
                      const struct run *run);
/* Whether a run that passes that test has to give up this dimension, as the tallies stand. */
bool rights_must_yield(const struct sched *sched, const struct preempt_request *request,
                       const struct run *run, size_t dimension);
/* Whether the run's project has more than its fair share, and so would not preempt in return. */
bool rights_over_share(const struct run *run, size_t dimension);
/* When time alone next makes a run preemptible; NEVER if it will not. */
int64_t rights_next_change(const struct sched *sched);

/* backoff.c: an evicted job does not borrow again at once, or a stream of its lender's short jobs
 * would restart it for each. Within its quota it may start at any time. */

struct preempt_state *preempt_new(void);
void preempt_free(struct sched *sched);
/* For a job that was evicted at `since`, with that eviction counted. It must then be regrouped. */
void backoff_begin(struct sched *sched, struct job *job, int64_t since);
/* Ends the back-offs that are over, and calls `expired` for each. */
void backoff_expire(struct sched *sched, job_fn *expired);
int64_t backoff_next_change(const struct sched *sched);
