/* state.h - the scheduler's data, private to this folder.
 *
 * Jobs with the same owner, priority and needs form a group, which waits as one. Groups that draw
 * on the same cards form a lane, which keeps them in a tree by rank. So the cost of a pass follows
 * the number of lanes, not of jobs. */
#pragma once

#include "base/map.h"
#include "sched/fifo.h"
#include "sched/sched.h"

/* No event does any one kind of work for more jobs than this. Passes do what is left over. */
enum { SLICE_JOBS = 1024 };

/* A demand is the machine's resource vector followed by these, so that one comparison with a
 * vector of free room covers everything. */
enum {
    DEMAND_CARDS,
    DEMAND_SHARE_MEM,
    DEMAND_SHARE_FRACTION,
    DEMAND_EXPECTED_MEM, /* which must be free, though no quota or limit counts it */
    DEMAND_EXTRA
};

/* After its demand a group has these, so that the same search finds it by them too. */
enum {
    KEY_TIME_LIMIT, /* NEVER if it has none */
    KEY_PRIORITY,
    KEY_UNRIPE, /* 0 once it has waited long enough for a reservation, else 1 */
    KEY_DUE,    /* when that or its rank next changes */
    KEY_EXTRA,
};

/* Room for such a vector on the stack. */
enum { VECTOR_MAX = RESOURCE_FIRST_COUNTED + COUNTED_MAX + DEMAND_EXTRA + KEY_EXTRA };

/* Jobs within quota all go before borrowers. With no projects, every job is within. */
enum tier { TIER_WITHIN, TIER_BORROWING, TIER_COUNT };

/* On what grounds a job takes room from others, weakest first. */
enum right {
    RIGHT_NONE,
    RIGHT_RESERVATION, /* against jobs that stay paused in the room that is kept for it */
    RIGHT_PRIORITY,    /* within its project */
    RIGHT_SHARE,       /* its side of the tree is within its fair share */
    RIGHT_DEPARTMENT,  /* its department is within quota */
    RIGHT_QUOTA,       /* its project is */
};

/* What is booked. It can exceed what there is: a drain books everything, and a reload may shrink
 * the machine. The arrays are one allocation. */
struct ledger {
    int64_t *nodes;   /* NODE_RESOURCES entries for each node */
    int64_t *shared;  /* the other resources */
    int64_t *cards;   /* in the units of card_capacity() */
    int64_t *outside; /* for each node, the memory that is used by no job */
    size_t size;
    /* If not NULL, a job can also have no more than this of each dimension. */
    const int64_t *fence;
};

/* Jobs by id, lowest first. A job is in at most one. */
struct heap {
    struct job **jobs;
    size_t count;
};

/* How much of their time limits some jobs have used: a moving average, of logarithms because run
 * times range over many orders of magnitude. */
struct track_record {
    double log_part_used;
    int runs; /* up to the few that matter */
};

/* The record of one user's jobs of one size. Another with the same slot takes its place. */
struct precedent {
    uint64_t digest;
    struct track_record record;
};

enum { PRECEDENTS = 4096 };

struct user {
    struct map_entry entry;
    int64_t id;
    size_t n_waiting;
    bool unknown; /* to the user database, for now */
    /* Its running jobs and leases, and what they hold. */
    int64_t n_running, card_fractions, held[RESOURCE_FIRST_COUNTED + COUNTED_MAX];
    /* Under limits: its first job that is senior, whose part of them its others must leave. */
    int64_t senior;
    struct track_record with_limit, without_limit;
};

enum tally {
    TALLY_HELD,         /* by runs, leases and claims */
    TALLY_LEAVING,      /* of that, by runs that are being stopped */
    TALLY_CLAIMED,      /* of that, by claims */
    TALLY_FIRM,         /* of that, by jobs that may not be preempted */
    TALLY_PAUSED,       /* the CPUs of paused jobs, which are not held */
    TALLY_WAITING,      /* by ready jobs */
    TALLY_WAITING_FIRM, /* of that */
    /* These are worked out by share_plan(). */
    TALLY_ASKED,       /* all that it could use now */
    TALLY_DESERVED,    /* of that, what quotas promise */
    TALLY_SHARE,       /* with its part of the surplus, by weight and recent use */
    TALLY_PLAIN_SHARE, /* the same by weight alone, and not rounded */
    TALLY_COUNT,
};

/* The users who wait in one project. */
struct rivals {
    int count;
    double shares; /* the sum of theirs */
};

/* The machine, a department or a project, with all that is beneath it. */
struct branch {
    const struct quota_node *node;
    struct branch *parent, *first_child, *next_sibling;
    int depth;
    int64_t *tallies[TALLY_COUNT]; /* an entry for each dimension */
    double recent[RECENT_KINDS];
    double pressure;      /* how well it is served; the lower of two siblings goes first */
    bool borrows;         /* in some dimension, at its own level or above */
    struct rivals rivals; /* scratch, for turns_plan() */
};

/* A name that jobs give. It outlasts the tree, which may not have it. */
struct project {
    struct map_entry entry;
    char *name;
    struct recent_use ended; /* by attempts that are over */
};

/* One user in one project. */
struct party {
    struct map_entry entry;
    struct party_key {
        struct user *user;
        struct branch *branch;
    } key;
    int64_t streak;        /* its starts since one last left it with nothing waiting */
    bool ahead;            /* of its rivals, so that it goes after them */
    bool counted;          /* scratch, for turns_plan() */
    struct group *nominee; /* scratch, for a pass */
};

struct lane {
    struct map_entry entry;
    char *key;
    size_t n_groups;
    struct user *user;
    struct party *party;
    bool firm, backing_off;
    int64_t *fences;             /* scratch for quota_fence() */
    size_t first_node, end_node; /* where its jobs may run */
    bool *cards;                 /* for each card of the machine, whether it is acceptable */
    bool mixed;                  /* whether a job's cards may be of several models */
    struct group *root;
    struct lane *prev, *next; /* among the lanes that have a root */
};

/* Lower goes first. */
struct rank {
    int64_t senior_since; /* NEVER for all but those that have waited longest */
    int64_t priority, urgency, id;
};

/* What a group's jobs have in common, besides their needs. */
struct standing {
    int64_t user;
    int priority;
    bool next, offer;
    bool firm;        /* may not be preempted */
    bool idle;        /* an offer for work that may not exist, which so gains nothing by waiting */
    bool backing_off; /* lately evicted, so it may not borrow */
    int64_t expected_mem; /* 0 unless that is more than it reserves */
};

/* A waiting job, as far as order goes. */
struct contender {
    const struct party *party;
    enum tier tier;
    struct rank rank;
};

struct group {
    struct map_entry entry;
    char *key;
    size_t n_jobs, n_running;
    struct standing standing;
    struct user *user;
    struct project *project;
    struct needs needs;
    int64_t served_at; /* when one of them last started */
    int64_t length_ms; /* by which they rank */

    /* These follow from the machine. */
    int64_t *demand;
    struct lane *lane;
    struct branch *branch;
    int64_t *wants;   /* by dimension; of a model, all that it could take of that */
    size_t n_tallied; /* of its jobs, as waiting */
    bool can_fit;     /* on the idle machine */
    bool can_run;     /* on what is not drained of it */

    struct heap ready; /* the jobs that wait only for room */

    /* Its place in the lane's tree, while it has ready jobs and can run. */
    bool queued;
    struct rank rank;
    struct group *left, *right;
    uint64_t weight;
    int64_t *least; /* the smallest demand and keys in this subtree, entry by entry */
};

struct booking {
    size_t card;
    int64_t amount;
};

/* What a running job or a lease holds, or what a waiting job has claimed. */
struct run {
    struct job *job;
    struct grant grant;
    int64_t started_at;
    struct interruption interruption;
    bool stopping, evicted, paused, claim;
    /* Its memory: as last measured, and at its last real growth. Once it has stopped growing it is
     * `settled`, and what was expected of it no longer counts. */
    int64_t mem_used, mem_grown_to, mem_grown_at;
    bool settled;
    bool stuck; /* scratch, for sched_find_deadlock() */
    /* In that epoch, only a stronger right than the one that it came by can move it. */
    enum right right;
    uint64_t epoch;
    size_t node;
    struct booking *bookings;
    size_t n_bookings;
    struct run *prev, *next;
};

/* The jobs of a submission that has rules. Each waits here until it is admitted to its group. */
struct batch {
    struct map_entry entry;
    int64_t id, last_id;
    size_t n_jobs, n_admitted;
    int64_t max_running;
    int retries;
    struct heap waiting;
    struct dependency *dependencies;
    size_t n_unmet; /* of those */
    bool has_awaited;
    bool fresh; /* what it awaits has been worked out since the last pass */
    bool to_recheck;
    int64_t admitting_since; /* NEVER unless it has more to admit than a pass has taken */
    /* While `cause` is not 0, its waiting jobs up to that serial number are being cancelled. */
    struct doom {
        int64_t cause, next_id;
        uint64_t serial;
    } doom;
    /* NULL unless it is staged. Its jobs are then counted here, and it is in a list. */
    struct {
        size_t counts[JOB_STATE_COUNT];
    } * staged;
    struct batch *prev, *next;
};

/* The unfinished jobs with one likeness. */
struct like {
    struct map_entry entry;
    int64_t likeness, expected_mem;
    struct job *jobs;
    /* A change of `expected_mem` makes a new version, and the jobs are brought up to it in turn. */
    uint32_t version;
    struct job *next_to_update;
};

struct job {
    int64_t id;
    uint64_t serial; /* the order in which jobs were added; a retried job gets a new one */
    int64_t submitted_at, ready_since;
    struct group *group;
    struct run *run, *claim;
    struct batch *batch;
    struct like *like; /* may be NULL */
    struct job *like_prev, *like_next;
    int64_t backoff_until; /* 0 unless it is backing off */
    uint32_t heap_at;      /* its place in a heap, plus 1; 0 if it is in none */
    uint32_t like_version;
    int attempt, excused, evictions;
    enum job_state state;
    bool attached, client_away, admitted;
    bool doomed;         /* it came with `doomed_by`, and waits in its batch to be cancelled */
    bool sent, recalled; /* to another engine, where it has no run; and cancelled since */
};

/* Room that is kept for a waiting job. */
struct reservation {
    int64_t id;
    struct contender holder;
    size_t node;
    int64_t at;           /* by when time limits make the room; NEVER if they do not */
    struct ledger future; /* at that moment, with the job in it */
    size_t lack;          /* the resource that it is for; cards come after the last */
};

enum { RESERVATIONS_MAX = 16 };

/* Reservations behind jobs with no time limit come and go, for each resource on its own. */
struct drought {
    int64_t since; /* room has been kept since then; NEVER if it is not */
    int64_t lapsed_until;
    int doublings;
    bool wanted; /* by some job, in the plan being made */
};

/* What follows from a card's place among the others. */
struct card_facts {
    size_t model;     /* the position of the first card of the same model */
    double price;     /* before any job has been seen */
    size_t dimension; /* of its model, if a quota names that; else 0 */
    int64_t capacity; /* here too, since a search of many cards is bound by the cache */
    /* Equal for cards that placement cannot tell apart: a digest of the above, exclusive-ored with
     * the mark of each shape that accepts it. */
    uint64_t kind;
};

/* Jobs with cards, of about the same size and with the same filter. */
struct shape {
    struct map_entry entry;
    char *key;
    struct needs needs; /* of the first */
    double arrivals;
    uint64_t mark;             /* random */
    bool *cards;               /* for each card of the machine, whether they may use it */
    double per_card, per_byte; /* how many of them a free card holds, by one or the other */
    double room, price;
};

/* The priced room of a node in some state, kept because many nodes are in the same one. */
struct quote {
    uint64_t digest;
    double worth;
};

/* What placement has learnt. */
struct market {
    struct map shapes;
    double arrivals;  /* of all of them */
    size_t changes;   /* arrivals, starts and ends, since prices were set */
    uint64_t edition; /* differs each time that they are */
    struct quote *quotes;
};

struct sched {
    struct sched_settings settings;
    int64_t now;

    struct machine *machine;
    struct drains drains;
    size_t n_resources, n_demands, n_keys;
    struct card_facts *card_facts;
    struct market market;
    struct ledger idle, drained, booked; /* nothing; only the drains; those and every run */

    struct map pages, barriers, groups, lanes, users, filters, batches;
    struct map projects, parties, likes;
    int64_t outside_mem;
    bool memory_is_full;
    int64_t *backing_off; /* jobs, some of which may have ended */
    size_t n_backing_off;
    struct lane *waiting_lanes;
    struct run *runs, *claims;
    size_t n_leaving, n_paused;
    size_t n_exclusive; /* runs that have cores to themselves */
    bool cores_changed; /* so the other runs may have to move */
    bool limited;       /* users have limits */
    size_t counts[JOB_STATE_COUNT];
    struct precedent *precedents; /* PRECEDENTS of them */
    uint64_t random;
    uint64_t serial;        /* of the job that was added last */
    int64_t widest_barrier; /* no barrier covers more ids */
    struct watchers *notices;
    struct batch *staged;
    struct fifo to_recheck; /* batches that may have a job to admit */
    struct fifo doomed;     /* batches whose jobs are being cancelled */
    struct fifo outbound;   /* jobs that may be ready to send to their engines */
    struct fifo changed_likes;
    size_t regroup_budget; /* how many more jobs this event may move to other groups */

    bool governed; /* there are projects, or priorities preempt */
    size_t n_dimensions;
    int64_t totals[DIMENSIONS_MAX];
    struct branch *branches; /* as the machine's quotas number them */
    int64_t n_fractional;    /* of the jobs tallied, how many want part of a CPU or a card */
    bool shares_stale;
    int64_t recent_at; /* when the branches' recent use was worked out */
    uint64_t epoch;    /* counts changes of demand */

    struct reservation reservations[RESERVATIONS_MAX]; /* each binds those after it */
    size_t n_reservations;
    struct drought droughts[VECTOR_MAX];

    /* The policy script's last word. */
    struct map notes;
    char *policy_error;
    bool fall_back;
    size_t window_turn;

    struct action *actions;
    size_t n_actions;
    void **keepsakes; /* what the actions point to */
    size_t n_keepsakes;
};

static inline void emit(struct sched *sched, struct action action)
{
    APPEND(sched->actions, sched->n_actions) = action;
}

/* A copy that lasts until the next event. */
static inline void *keep(struct sched *sched, const void *data, size_t size)
{
    return APPEND(sched->keepsakes, sched->n_keepsakes) = xmemdup(data, size);
}

static inline bool job_is_staged(const struct job *job)
{
    return job->batch && job->batch->staged;
}

/* Whether the memory that is expected of it has changed since its group was chosen. */
static inline bool job_is_outdated(const struct job *job)
{
    return job->like && job->like_version != job->like->version;
}

static inline bool run_is_leaving(const struct run *run)
{
    return run->stopping || run->evicted;
}

/* What is booked for it: the most of what it reserved, uses and is expected to use. */
static inline int64_t run_memory(const struct sched *sched, const struct run *run)
{
    const int64_t *demand = run->job->group->demand;
    int64_t expected = run->settled ? 0 : demand[sched->n_resources + DEMAND_EXPECTED_MEM];
    return MAX(demand[RESOURCE_MEM], MAX(run->mem_used, expected));
}

/* The same bookings, for a job that can also have no more than `fence`. Not to be freed. */
static inline struct ledger fenced(const struct ledger *ledger, const int64_t *fence)
{
    struct ledger view = *ledger;
    view.fence = fence;
    return view;
}

/* With no projects there is only the first. */
static inline enum tier tiers_in_use(const struct sched *sched)
{
    return sched->governed ? TIER_COUNT : TIER_BORROWING;
}

/* Whether only the script's picks may start. */
static inline bool script_rules(const struct sched *sched)
{
    return sched->settings.picks_needed && !sched->fall_back;
}
