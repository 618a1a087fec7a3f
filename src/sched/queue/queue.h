/* queue.h - the unfinished jobs, their groups and lanes, and the order in which they are served.
 *
 * This part says which jobs are ready and which of them goes first. It starts none. */
#pragma once

#include "sched/booking/agenda.h"
#include "sched/queue/fifo.h"
#include "sched/quota/quota.h"

/* A moving average of run times; in whole numbers, so that a memo is exact. */
struct runtime_average {
    int64_t mean;
    int64_t runs; /* counted only up to the few that matter */
};

/* An amount that fades with time, in millionths, as it was `at` some time. */
struct fading {
    int64_t amount, at;
};

struct user {
    struct map_entry entry;
    int64_t id;
    size_t n_waiting;
    bool unknown; /* to the user database, for now */
    struct user_standing standing;
    struct user_limits limits; /* which follow from that */
    bool suspended, throttled;
    /* Its runs and claims, and what they have. */
    int64_t n_running, card_fractions, allocated[RESOURCE_FIRST_COUNTED + COUNTED_MAX];
    int64_t n_inside; /* its runs in bookings, which are not among those */
    int64_t senior;   /* under limits, its first senior job, for which its others must leave room */
    struct group *groups; /* the one that has gone longest without a new estimate is first */
    struct runtime_average with_limit, without_limit;
    struct fading use, ends; /* its part of the machine lately, and how many of its runs ended */
};

/* One user in one project. Priorities compare only between the jobs of one member. */
struct member {
    struct map_entry entry;
    struct member_key {
        struct user *user;
        struct branch *branch;
    } key;
    bool ahead;            /* it has more than its competitors, and so goes after them */
    bool counted;          /* used only during order_plan() */
    struct group *nominee; /* set only during select_next() */
};

/* The unfinished jobs with one likeness, which are expected to use the same memory. */
struct similar_jobs {
    struct map_entry entry;
    int64_t likeness, expected_mem;
    struct job *jobs;
    /* A change of `expected_mem` makes a new version, and the jobs are brought up to it in order.
     */
    uint32_t version;
    struct job *next_to_update;
    size_t n_jobs, n_ended; /* the latter in this version */
};

/* What the policy script said of a job that did not start. */
struct note {
    struct map_entry entry;
    int64_t id;
    bool picked;
    char *reason;
};

struct queue_state {
    struct map pages, groups, lanes, users, members, similar;
    struct lane *waiting_lanes;
    struct group *with_booking; /* those whose needs name one */
    size_t counts[JOB_STATE_COUNT];
    uint64_t serial;                               /* of the job that was added last */
    bool limited;                                  /* users have limits */
    struct map kinds;                              /* of job, with their run times */
    struct fading ends;                            /* of all users */
    struct runtime_average of_size[LARGE_CLASSES]; /* of all users' jobs */
    struct competitors *competitors;               /* for each branch of the quota tree */
    uint64_t random;

    struct map batches, barriers, namesakes;
    struct heap early;    /* the pending jobs whose begin time is yet to come */
    struct term *delayed; /* the conditions that lack only their delay, soonest first */
    struct batch *staged;
    int64_t widest_barrier; /* no barrier covers more ids */

    /* Work that is left for passes. */
    struct watchers *notices;    /* dependencies that are over */
    struct fifo to_recheck;      /* batches that may have a job to admit */
    struct fifo doomed;          /* batches whose jobs are being cancelled */
    struct fifo stricken;        /* batches with single jobs to cancel */
    struct fifo outbound;        /* jobs that may be ready to send to their engines */
    struct fifo changed_similar; /* likenesses that have outdated jobs */
    struct fifo unswept;         /* pages that jobs_sweep() has yet to visit */

    /* The policy script's last verdict. */
    struct map notes;
    char *policy_error;
    bool fall_back;
    size_t window_start; /* the next group to show it, when there are too many */
};

/* jobs.c */

/* Also gives the job its serial number. */
void jobs_insert(struct sched *sched, struct job *job);
void jobs_remove(struct sched *sched, struct job *job);
/* NULL if it is finished or unknown. Staged jobs are found too. */
struct job *jobs_find(const struct sched *sched, int64_t id);
/* Adds (+1) or removes (-1) the job in the counts by state and by owner. */
void jobs_tally(struct sched *sched, const struct job *job, int sign);

/* After the first, calls of the second visit every job, about `limit` at a time. `visit` may remove
 * the job that it is given. */
void jobs_begin_sweep(struct sched *sched);
void jobs_sweep(struct sched *sched, job_fn *visit, size_t limit);

/* Always false where nobody is ever preempted, so that `run` and `submit` wait in one group. */
bool job_is_non_preemptible(const struct sched *sched, const struct needs *needs, bool attached);
/* Whether it may belong in another group by now, and waits for a sweep to move it there. */
bool job_is_outdated(const struct sched *sched, const struct job *job);

static inline bool heap_has(const struct heap *heap, const struct job *job)
{
    return job->heap_at && job->heap_at <= heap->count && heap->jobs[job->heap_at - 1] == job;
}

/* group.c */

struct queue_state *queue_new(void);
void queue_free(struct sched *sched);
/* Binding zeroes what each user has, so the runs must be charged again. */
void queue_bind(struct sched *sched);
void queue_unbind(struct sched *sched);

/* Call it after agenda_update(). */
void queue_heed_bookings(struct sched *sched);
/* Adds (+1) or removes (-1) a run or a claim in its owner's limits and its project's quota. A run
 * in a booking counts in neither. */
void queue_charge_owners(struct sched *sched, const struct run *run, int sign);
/* Whether the limits of its user and project leave room for one more job of the group; and whether
 * they would for the run, if it had yet to start. */
bool queue_owners_allow(const struct sched *sched, const struct group *group);
bool queue_owners_allow_run(struct sched *sched, const struct run *run);

/* Whether a booking keeps its jobs from starting now, even on an idle machine. */
static inline bool group_is_shut_out(const struct sched *sched, const struct group *group)
{
    return sched->now > group->last_start;
}

/* Re-ranks a slice of the groups that have waited into a new rank. Returns whether that was all. */
bool queue_age_groups(struct sched *sched);
/* The next job that is ready for another engine. NULL if there is none, or *budget is used up. */
struct job *queue_take_outbound(struct sched *sched, size_t *budget);

/* Finds or makes the group, and counts one more job in it. */
struct group *group_join(struct sched *sched, struct group_traits traits,
                         const struct needs *needs);
/* Counts one job fewer, which must not be ready. The group is freed with its last. */
void group_leave(struct sched *sched, struct group *group);
/* Sets whether the job waits only for room. */
void group_set_ready(struct sched *sched, struct job *job, bool ready);
/* Puts the group where its first ready job ranks now, or out of the tree if it has none. */
void group_requeue(struct sched *sched, struct group *group);
/* Counts a run in (+1) or out of (-1) its group. */
void group_charge(struct sched *sched, const struct run *run, int sign);
/* For EVENT_OWNER and EVENT_SUSPEND. */
void group_block_owner(struct sched *sched, const struct sched_event *event);
/* Whether the two need the same things, whatever their time limits. */
bool group_same_room(const struct group *a, const struct group *b);

/* tree.c */

/* Fills a vector with bounds that every group is within. */
void tree_no_bounds(const struct sched *sched, int64_t *ret);
/* The lane's first group, by rank, whose demand and keys are within `bounds`; or NULL. */
struct group *tree_first_within(const struct sched *sched, const struct lane *lane,
                                const int64_t *bounds);
/* The same among those after `last`, unless that is NULL. */
struct group *tree_next_within(const struct sched *sched, const struct lane *lane,
                               const int64_t *bounds, const struct group *last);
/* With no bounds. */
struct group *tree_next(const struct sched *sched, const struct lane *lane,
                        const struct group *last);

/* order.c */

/* All that decides a waiting job's place in the order. */
struct contender {
    const struct member *member;
    enum tier tier;
    struct rank rank;
};

/* For the first job of a queued group. */
static inline struct contender order_contender(const struct group *group, enum tier tier)
{
    return (struct contender){ group->lane->member, tier, group->rank };
}

/* Brings up to date what order_before() compares: projects' shares, and which users are ahead. */
void order_plan(struct sched *sched);
bool order_before(const struct sched *sched, const struct contender *a, const struct contender *b);
/* Compares two groups of one member. */
bool order_rank_before(const struct rank *a, const struct rank *b);
/* Whether the first has the higher priority, where the two can be compared. */
bool order_by_priority(const struct sched *sched, const struct contender *a,
                       const struct contender *b);
/* A job's rank among its owner's, seniority aside. */
struct rank order_rank(const struct sched *sched, const struct job *job);
/* Since when the first job of a queued group has been waiting for its turn. */
int64_t order_waiting_since(const struct group *group);

/* history.c: what runs have taught, about how long jobs take and what each user has had. */

/* Call it before any run is closed. One that was cut short says nothing about run times. */
void history_note_end(struct sched *sched, const struct run *run, int64_t ended_at, bool finished);
void history_recall_kind(struct sched *sched, const char *name, const struct memo *memo);
void history_recall_size(struct sched *sched, const char *name, const struct memo *memo);
void history_recall_user(struct sched *sched, const char *name, const struct memo *memo);
/* How many jobs are likely to come in that time. */
double history_arrivals(const struct sched *sched, int64_t span_ms);
/* How long in all a running job of the group is expected to take; 0 if nothing says. */
int64_t history_expected(const struct group *group);
/* How long anybody's large jobs of that size take, up to the group's limit; 0 until a few have run.
 */
int64_t history_usual_for_size(const struct sched *sched, const struct group *group);
/* How much longer a run is expected to last from `now`. NEVER if it has no history, and is younger
 * than `least_age_ms`. */
int64_t history_time_left(const struct run *run, int64_t now, int64_t least_age_ms);

/* A time limit of this or more says nothing of a job's length, and counts as none. */
#define HORIZON_MS (7 * DAY_MS)

static inline int64_t group_nominal_limit(const struct group *group)
{
    return MIN(group->needs.time_ms ?: HORIZON_MS, HORIZON_MS);
}

/* limit.c: the limits on what each user may have at once. */

/* For EVENT_STANDING. Returns whether the user has groups, which must then be bound again. */
bool limit_set_standing(struct sched *sched, int64_t id, const struct user_standing *standing);
/* Adds (+1) or removes (-1) a run or a claim in what its owner has. */
void limit_charge(const struct sched *sched, const struct run *run, int sign);
/* Finds each user's senior job, so that their small jobs cannot starve it within the limit. */
void limit_plan(struct sched *sched);
/* That job's group; NULL if there is none, or it no longer waits. */
struct group *limit_senior(const struct sched *sched, const struct user *user);
/* Lowers `bounds` to what a job of the lane may demand, unless it is the senior job. */
void limit_bound(const struct sched *sched, const struct lane *lane, int64_t *bounds);
/* Whether the group's next job is within its owner's limits now. */
bool limit_allows(const struct sched *sched, const struct group *group);
/* The same without leaving room for the senior job; and the same if the owner had nothing. */
bool limit_allows_alone(const struct sched *sched, const struct group *group);
bool limit_ever_allows(const struct sched *sched, const struct group *group);
/* These name the limit that stops a group for now, and for ever (with ERANGE). */
void limit_explain(const struct sched *sched, const struct group *group, struct reason *ret);
int limit_refuse(const struct sched *sched, const struct group *group, struct error *err);

/* similar.c */

void similar_join(struct sched *sched, struct job *job, const struct sched_job *given);
void similar_leave(struct sched *sched, struct job *job);
/* What its group's traits should have. */
int64_t similar_expected_mem(const struct job *job);
/* Returns what to expect of the others, now that one has ended so. */
int64_t similar_note_end(struct similar_jobs *similar, const struct outcome *outcome);
/* Returns false if the change is too small to make. Otherwise all the jobs are now outdated. */
bool similar_expect(struct sched *sched, struct similar_jobs *similar, int64_t bytes);
/* Visits outdated jobs until *budget is used up. `visit` must mark each as updated. */
void similar_sweep(struct sched *sched, job_fn *visit, size_t *budget);
void similar_mark_updated(struct job *job);

/* policy.c */

/* Replaces the last verdict with this one, as yet with no notes. */
void policy_begin(struct sched *sched, const struct verdict *verdict);
void policy_add_note(struct sched *sched, const struct pick *pick);
void policy_forget(struct sched *sched);

/* Whether only the script's picks may start. */
static inline bool policy_script_decides(const struct sched *sched)
{
    return sched->settings.picks_needed && !sched->queue->fall_back;
}
