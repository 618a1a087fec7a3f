/* quota.h - what each department and project has, and how much more it may have.
 *
 * Amounts are vectors of dimensions: the resources, then all cards, then each model of card that a
 * quota names. Quotas take effect as "caps", the most that one more job may take of each. */
#pragma once

#include "sched/place/place.h"

/* Jobs within quota all go before borrowers. With no projects, every job is within. */
enum tier { TIER_WITHIN, TIER_BORROWING, TIER_COUNT };

enum tally {
    TALLY_ALLOCATED,       /* to runs, leases and claims */
    TALLY_LEAVING,         /* of that, to runs that are being stopped */
    TALLY_CLAIMED,         /* of that, to claims */
    TALLY_NON_PREEMPTIBLE, /* of that, to jobs that may not be preempted */
    TALLY_PAUSED,          /* the CPUs of paused jobs, which are not allocated */
    TALLY_WAITING,         /* what ready jobs want */
    TALLY_WAITING_NON_PREEMPTIBLE,
    /* share_plan() works out the rest. */
    TALLY_ASKED,       /* all that it could use now */
    TALLY_DESERVED,    /* of that, what quotas promise */
    TALLY_SHARE,       /* that, and its part of the surplus by weight and recent use */
    TALLY_PLAIN_SHARE, /* the same by weight alone, and not rounded */
    TALLY_COUNT,
};

/* What a project has had lately is measured in these. */
enum { RECENT_CPU, RECENT_MEM, RECENT_CARDS, RECENT_KINDS };

/* The machine, a department or a project, with all that is beneath it in the tree. */
struct branch {
    const struct quota_node *node;
    struct branch *parent, *first_child, *next_sibling;
    int depth;
    int64_t *tallies[TALLY_COUNT]; /* an entry for each dimension */
    double recent[RECENT_KINDS];
    double pressure; /* how well it is served; the lower of two siblings goes first */
    const struct spent_budget *spent; /* or NULL */
    bool borrows;                     /* in some dimension, at its own level or above */
};

struct quota_state {
    bool enabled; /* there are projects, or priorities preempt; otherwise nothing is tallied */
    size_t n_dimensions;
    int64_t totals[DIMENSIONS_MAX];
    struct branch *branches; /* as the machine's quotas number them */
    struct map projects;
    struct spent_budgets spent;
    int64_t n_fractional; /* of the jobs tallied, how many want part of a CPU or a card */
    bool shares_stale;
    int64_t recent_at; /* when the branches' recent use was worked out */
};

static inline enum tier tiers_in_use(const struct sched *sched)
{
    return sched->quota->enabled ? TIER_COUNT : TIER_BORROWING;
}

static inline int64_t quota_of(const struct branch *branch, size_t dimension)
{
    return branch->spent ? 0 : branch->node->quota[dimension];
}

/* What it will have once the leaving runs have gone. */
static inline int64_t quota_use(const struct branch *branch, size_t dimension)
{
    return branch->tallies[TALLY_ALLOCATED][dimension] - branch->tallies[TALLY_LEAVING][dimension];
}

/* What its limit leaves. Paused jobs count against the limit, so that they can always resume. */
static inline int64_t quota_limit_left(const struct branch *branch, size_t dimension)
{
    return branch->node->limit[dimension] - branch->tallies[TALLY_ALLOCATED][dimension] -
           branch->tallies[TALLY_PAUSED][dimension];
}

/* quota.c */

struct quota_state *quota_new(void);
void quota_free(struct sched *sched);
/* Binding zeroes the tallies. Groups are bound after this, and unbound before. */
void quota_bind(struct sched *sched);
void quota_unbind(struct sched *sched);
/* While unbound. */
void quota_set_spent(struct sched *sched, const struct spent_budgets *spent);

/* A name that the tree lacks counts as the default project. */
struct branch *quota_branch_of(const struct sched *sched, const char *project);
/* The nearest branch, from this one up, that has a quota of the dimension; NULL if none has. */
const struct branch *quota_nearest(const struct branch *branch, size_t dimension);

/* Fills in group->wants, once the group has its lane and its demand. */
void quota_size_group(const struct sched *sched, struct group *group);
/* Counts this many of its jobs as waiting, in place of the last count. */
void quota_tally_waiting(struct sched *sched, struct group *group, size_t count);
/* What a run or a claim takes of each dimension, with its CPUs even if it is paused. */
void quota_size_run(const struct sched *sched, const struct run *run, int64_t *ret);
/* Adds (+1) or removes (-1) it in the tallies, as its flags now stand. */
void quota_charge(struct sched *sched, const struct run *run, int sign);

void quota_no_caps(const struct sched *sched, int64_t *ret);
/* Lowers `caps` to what keeps the project within its quota. */
void quota_cap_within(const struct sched *sched, const struct branch *project, int64_t *caps);
/* Lowers them to what one more job that may not be preempted can have. */
void quota_cap_non_preemptible(const struct sched *sched, const struct branch *project,
                               int64_t *caps);
/* Lowers them to what the limits leave now, or with `later`, once the leaving runs have gone. */
void quota_cap_limits(const struct sched *sched, const struct branch *project, bool later,
                      int64_t *caps);
/* All the caps on a job of the lane in that tier, or NULL if quotas are not enabled. They are good
 * until anything is charged. */
const int64_t *quota_caps(const struct sched *sched, const struct lane *lane, enum tier tier);

/* Whether the group's next job could start in that tier if the machine had room. */
bool quota_allows(const struct sched *sched, const struct group *group, enum tier tier);
/* Whether it could start in any tier, if its project had nothing else running either. */
bool quota_ever_allows(const struct sched *sched, const struct group *group);
/* The same, once its project's budget has renewed. */
bool quota_allows_with_budget(const struct sched *sched, const struct group *group);

/* share.c: fair shares. Among siblings, from the top down, each gets what it asks for up to its
 * quota. The surplus goes by weight to those that want more, with less for one that has recently
 * had more than its weight. */

/* Brings the shares up to date, and each branch's `pressure` and `borrows`. */
void share_plan(struct sched *sched);
/* Moves two different projects up the tree until they are siblings. */
void share_find_fork(const struct branch **a, const struct branch **b);
/* Of two different projects, whether the first is further below its share. */
bool share_before(const struct branch *a, const struct branch *b);
void share_figures(const struct sched *sched, size_t node, struct quota_figures *ret);

/* recent.c: how much of the machine each project has used, fading with time. */

/* Finds or makes it; NULL names the default project. */
struct project *recent_find_project(struct sched *sched, const char *name);
void recent_recall(struct sched *sched, const char *name, const struct memo *memo);
/* Call it before the run is closed. */
void recent_note_end(struct sched *sched, const struct run *run, int64_t ended_at);
