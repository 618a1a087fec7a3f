/* state.h - the scheduler's data, private to this folder.
 *
 * Jobs with the same owner, priority and needs form a group, which waits as one. Groups that draw
 * on the same cards form a lane, which keeps them in a tree by rank. So the cost of a pass follows
 * the number of lanes, not of jobs. */
#pragma once

#include "base/map.h"
#include "sched/sched.h"

/* A demand is the machine's resource vector followed by these, so that one comparison with a
 * vector of free room covers everything. */
enum { DEMAND_CARDS, DEMAND_SHARE_MEM, DEMAND_SHARE_FRACTION, DEMAND_EXTRA };

/* What is booked. It can exceed what there is, once a reload has shrunk the machine. */
struct ledger {
    int64_t *nodes; /* RESOURCE_FIRST_COUNTED entries for each node */
    int64_t *counted;
    int64_t *cards; /* in the units of card_capacity() */
};

struct user {
    struct map_entry entry;
    int64_t id;
    int64_t cpu_milli, mem, card_fractions; /* held by running jobs */
    struct group *nominee;                  /* scratch, for a pass */
};

struct lane {
    struct map_entry entry;
    char *key;
    size_t n_groups;
    struct user *user;
    bool *cards; /* for each card of the machine, whether it is acceptable */
    bool mixed;  /* whether a job's cards may be of several models */
    struct group *root;
    struct lane *prev, *next; /* among the lanes that have a root */
};

/* Lower goes first. */
struct rank {
    int64_t priority, urgency, id;
};

struct group {
    struct map_entry entry;
    char *key;
    size_t n_jobs;
    struct user *user;
    int priority;
    struct needs needs;

    /* These follow from the machine. */
    int64_t *demand;
    struct lane *lane;
    bool can_fit;

    /* The jobs that could start, in a heap by id. */
    struct job **ready;
    size_t n_ready;

    /* Its place in the lane's tree, while it has ready jobs and can fit. */
    bool queued;
    struct rank rank;
    struct group *left, *right;
    uint64_t weight;
    int64_t *least; /* the smallest demand in this subtree, entry by entry */
};

struct booking {
    size_t card;
    int64_t amount;
};

/* What a running job holds. */
struct run {
    struct job *job;
    struct grant grant;
    int64_t started_at;
    bool stopping;
    ssize_t node; /* -1 if the machine no longer has it */
    struct booking *bookings;
    size_t n_bookings;
    struct run *prev, *next;
};

struct job {
    struct map_entry entry;
    int64_t id;
    int64_t submitted_at;
    struct group *group;
    struct run *run;
    uint32_t ready_at; /* its place in group->ready, plus 1; 0 if it is not there */
    int attempt;
    enum job_state state;
    bool attached, client_away;
};

/* What follows from a card's place among the others. */
struct card_facts {
    size_t model; /* the position of the first card of the same model */
    double price;
};

struct sched {
    struct machine *machine;
    size_t n_resources, n_demands;
    struct card_facts *card_facts;
    struct ledger booked, idle;
    int64_t total_cpu_milli, total_mem;

    struct map jobs, groups, lanes, users, filters;
    struct lane *waiting_lanes;
    struct run *runs;
    size_t counts[JOB_STATE_COUNT];
    uint64_t random;

    struct action *actions;
    size_t n_actions;
    struct reason reason; /* what the actions point to */
    struct outcome outcome;
};

static inline void emit(struct sched *sched, struct action action)
{
    APPEND(sched->actions, sched->n_actions) = action;
}
