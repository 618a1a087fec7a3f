/* state.h - the data that all parts of the scheduler share. Nothing outside sched/ includes it.
 *
 * Jobs with the same owner, priority and needs form a group, which waits as one. Groups that may
 * use the same cards form a lane, which keeps them in a tree by rank. The cost of a pass therefore
 * follows the number of lanes, not of jobs.
 *
 * Each sub-folder keeps the rest of its state in a struct of its own, which others can only read.
 * What a part derives from the machine, the drains and the settings is worked out by its "bind"
 * function, and dropped by "unbind" before any of those changes. */
#pragma once

#include <assert.h>

#include "base/map.h"
#include "sched/sched.h"

/* No event does any one kind of work for more jobs than this. Passes do what is left over. */
enum { SLICE_JOBS = 1024 };

/* A group's demand is the machine's resource vector followed by these, so that one comparison with
 * a vector of free room covers everything. */
enum {
    DEMAND_CARDS,
    DEMAND_SHARE_MEM,
    DEMAND_SHARE_FRACTION,
    DEMAND_EXPECTED_MEM, /* must be free, though no quota or limit counts it */
    DEMAND_EXTRA
};

/* The same vector goes on with these keys, so that one search of a tree can bound them too. */
enum {
    KEY_TIME_LIMIT, /* NEVER if it has none */
    KEY_LIKELY,     /* how long it is likely to run */
    KEY_PRIORITY,
    KEY_TOO_YOUNG, /* 1 until it has waited long enough for a reservation, then 0 */
    KEY_DUE,       /* when that or its rank next changes */
    KEY_EXTRA,
};

enum { VECTOR_MAX = RESOURCE_FIRST_COUNTED + COUNTED_MAX + DEMAND_EXTRA + KEY_EXTRA };

/* The grounds on which a job may preempt others, weakest first. */
enum right {
    RIGHT_NONE,
    RIGHT_RESERVATION, /* against jobs that stay paused in the room that is reserved for it */
    RIGHT_PRIORITY,    /* against lower priorities in its own project */
    RIGHT_SHARE,       /* its side of the quota tree is within its fair share */
    RIGHT_DEPARTMENT,  /* its department is within quota */
    RIGHT_QUOTA,       /* its project is within quota */
};

/* The size classes of jobs that need more than an eighth of what they could use. */
enum { LARGE_CLASSES = 3 };

/* Jobs by id, lowest first. A job is in at most one heap, besides that of its namesakes. */
struct heap {
    struct job **jobs;
    size_t count;
    enum { HEAP_BY_ID, HEAP_BY_BEGIN_TIME, HEAP_OF_NAMESAKES } kind;
};

/* Groups of one user and project that may use the same nodes and cards, and are of about
 * the same size. Written by queue/. */
struct lane {
    struct map_entry entry;
    char *key;
    size_t n_groups;
    size_t n_ready; /* jobs, in the groups of its tree */
    int size_class; /* 0 for over half of what it could use, 1 for over a quarter, and so on */
    struct user *user;
    struct member *member;
    struct branch *branch;
    bool non_preemptible, backing_off;
    int64_t *caps;               /* a buffer for quota_caps() */
    size_t first_node, end_node; /* where its jobs may run */
    bool *barred;                /* for each node, whether its rules keep them out; may be NULL */
    bool *cards;                 /* for each card of the machine, whether they may use it */
    bool mixed;                  /* whether one job's cards may be of several models */
    struct group *root;
    struct lane *prev, *next; /* among the lanes that have a root */
};

static inline bool lane_is_barred(const struct lane *lane, size_t node)
{
    return lane->barred && lane->barred[node];
}

/* Compared member by member; lower goes first. */
struct rank {
    int64_t senior_since; /* NEVER until it has waited long enough to go before all others */
    int64_t priority, urgency, id;
};

/* What a group's jobs have in common, besides their needs. */
struct group_traits {
    int64_t user;
    int priority;
    bool next, offer, non_preemptible;
    bool speculative;     /* an offer for work that may not exist, which gains nothing by waiting */
    bool backing_off;     /* recently evicted, so it may not borrow */
    int64_t expected_mem; /* 0 unless that is more than it reserves */
};

/* See agenda_opening(). */
struct opening {
    int64_t at, longest_ms;
    uint64_t version; /* of the agenda */
    bool repeats;
};

/* Written by queue/. */
struct group {
    struct map_entry entry;
    char *key;
    size_t n_jobs, n_running;
    struct group_traits traits;
    struct user *user;
    struct project *project;
    struct needs needs;
    int64_t served_at; /* when one of its jobs last started */
    uint64_t kind;     /* a digest that it shares with groups whose run times count as its own */
    int64_t likely_ms; /* the likely run time */
    bool has_history;  /* on which that rests; otherwise it is the time limit, or a week */
    struct group *user_prev, *user_next;
    struct heap ready; /* the jobs that wait only for room */

    /* These follow from the machine. */
    int64_t *demand;
    struct lane *lane;
    struct branch *branch;
    bool can_fit; /* on the idle machine */
    bool can_run; /* on what is not drained of it */

    /* And these from the bookings. A group with a room is never in a tree. */
    struct room *room;  /* of its booking, unless that is over */
    int64_t last_start; /* after that, its time limit reaches room that it cannot do without */
    struct opening opening;
    struct group *booking_prev, *booking_next;

    /* Its place in the lane's tree, while it has ready jobs and can run. */
    bool queued;
    size_t n_counted; /* in the lane's `n_ready` */
    struct rank rank;
    struct group *left, *right;
    uint64_t weight;
    int64_t *least; /* the smallest demand and keys in this subtree, entry by entry */

    /* Written by quota/: what one job wants of each dimension, and how many count as waiting. */
    int64_t *wants;
    size_t n_tallied;
};

/* What a running job or a lease has. With `claim`, it is instead the room that is promised to a
 * waiting job while the jobs that were preempted for it leave. Written by core/. */
struct run {
    struct job *job;
    int64_t started_at;
    struct interruption interruption;
    bool stopping, evicted, paused, claim;
    bool preparing;           /* its before_job hook has not passed, so it may yet be undone */
    bool rebooted;            /* it is restored in a later boot, only to be collected */
    bool requeueing, to_hold; /* on request; and it is then to be held */
    /* While `epoch` is the scheduler's, only a right stronger than this one can preempt it. */
    enum right right;
    uint64_t epoch;
    bool stuck;           /* set only during sched_find_deadlock() */
    struct room *room;    /* the booking that it runs in, while that lasts */
    int64_t exempt_until; /* if it ends by then, it counts against no limit or quota; or 0 */
    int64_t cut_ms;       /* a shorter time limit, which keeps it out of later bookings; or 0 */

    /* Written by place/. */
    struct grant grant;
    size_t node;
    struct card_hold *holds;
    size_t n_holds;
    int64_t mem_used, mem_grown_to, mem_grown_at; /* as last measured, and when it last grew */
    bool settled; /* it has stopped growing, so what was expected of it no longer counts */
    struct run *prev, *next;
};

/* An unfinished job, or an offer. Written by core/. */
struct job {
    int64_t id;
    int64_t submitted_at, requeued_at; /* the latter after its last excused attempt, or 0 */
    int64_t ready_since; /* later by what excused attempts ran, so that it gives the whole wait */
    struct group *group;
    struct run *run, *claim;
    int attempt, excused, evictions, losses;
    enum job_state state;
    enum requeue_rule requeue;
    bool attached, client_away;
    bool deferred;         /* its `begin_at` is from EVENT_DEFER */
    bool sent, cancelling; /* to another engine, where it has no run; and cancelled since */

    /* Written by queue/, which also resets `ready_since` when it admits a job. */
    bool admitted;    /* from its batch to its group */
    bool was_ready;   /* it is restored with its `ready_since`, which admitting must keep */
    bool doomed;      /* it came with `doomed_by`, and waits in its batch to be cancelled */
    bool active;      /* it counts as running among its namesakes */
    uint32_t heap_at; /* its place in a heap, plus 1; 0 if it is in none */
    uint32_t namesake_at;
    uint32_t similar_version;
    uint64_t serial;     /* the order in which jobs were added; a retried job gets a new one */
    struct batch *batch; /* may be NULL */
    struct wait *wait;   /* for jobs that it alone of its batch follows; else NULL */
    struct namesakes *namesakes;  /* may be NULL */
    int64_t begin_at;             /* 0 once that has come */
    struct similar_jobs *similar; /* may be NULL */
    struct job *similar_prev, *similar_next;

    int64_t backoff_until; /* written by preempt/; 0 unless it is backing off */
};

/* Written by core/. */
struct sched {
    struct sched_settings settings;
    struct machine *machine;
    struct drains drains;
    struct outside_stretches outside;      /* those that go on and count; written by queue/ */
    size_t n_resources, n_demands, n_keys; /* where each section of a group's vector ends */
    int64_t now;
    json_t *plan;          /* the memo of the plan, as last remembered or recalled */
    int64_t plan_at;       /* the time that the times in it are relative to */
    uint64_t epoch;        /* counts changes of what jobs ask for */
    size_t regroup_budget; /* how many more jobs this event may move to other groups */

    const struct place_state *place;
    const struct quota_state *quota;
    const struct queue_state *queue;
    const struct calendar_state *calendar;
    struct agenda *agenda;
    struct preempt_state *preempt; /* which is opaque */

    /* The result of the present event, and the data that it points to. */
    struct action *actions;
    void **copies;
    size_t n_actions, n_copies;
};

typedef void job_fn(struct sched *sched, struct job *job);

static inline void emit(struct sched *sched, struct action action)
{
    APPEND(sched->actions, sched->n_actions) = action;
}

/* The copy lasts until the next event. */
static inline void *copy_for_action(struct sched *sched, const void *data, size_t size)
{
    return APPEND(sched->copies, sched->n_copies) = xmemdup(data, size);
}

/* Takes `value`. */
static inline void remember(struct sched *sched, const char *key, int64_t at, json_t *value)
{
    struct memo memo = { copy_for_action(sched, key, strlen(key) + 1), at, value };
    emit(sched, (struct action){ ACTION_REMEMBER, .memo = memo });
}

/* Appends to the array under that key of a memo, which is made if need be. Takes `row`. */
static inline void memo_add_row(json_t *object, const char *key, json_t *row)
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_array());
    json_array_append_new(json_object_get(object, key), row);
}

/* Of an array in a memo; 0 for what is missing. */
static inline int64_t integer_at(const json_t *array, size_t index)
{
    return json_integer_value(json_array_get(array, index));
}

/* What depends on ages is judged by a clock that moves in steps. A pass between two steps, as after
 * a restart, thus decides nothing anew. */
#define TICK_MS (10 * MINUTE_MS)

static inline int64_t last_tick(const struct sched *sched)
{
    return sched->now - sched->now % TICK_MS;
}

static inline int64_t group_key(const struct sched *sched, const struct group *group, size_t key)
{
    return group->demand[sched->n_demands + key];
}

static inline bool run_is_leaving(const struct run *run)
{
    return run->stopping || run->evicted || run->requeueing;
}

static inline bool run_awaits_resume(const struct run *run)
{
    return run->paused && !run_is_leaving(run);
}

/* 0 if it has none. */
static inline int64_t run_limit(const struct run *run)
{
    return run->cut_ms ?: run->job->group->needs.time_ms;
}
