/* How the machine would be divided if every project got its fair share. */
#include <math.h>

#include "sched/quota/private.h"

/* Recent use counts in steps, so that a few minutes of it do not tip a tie. */
#define RECENT_STEP 0.01

/* A sibling that wants more than it deserves. */
struct taker {
    int64_t *share;
    int64_t wanted;
    double weight, plain_weight, given;
    bool full;
};

struct takers {
    struct taker *items;
    size_t count;
};

static int64_t waiting(const struct branch *branch, enum tally tally, size_t dimension)
{
    return (int64_t)MIN((uint64_t)branch->tallies[tally][dimension], (uint64_t)UNBOUNDED);
}

static int64_t asked_by_project(const struct branch *project, size_t dimension)
{
    int64_t *const *tallies = project->tallies;
    const struct branch *ancestor = quota_nearest(project, dimension);
    int64_t non_preemptible = waiting(project, TALLY_WAITING_NON_PREEMPTIBLE, dimension);
    int64_t room = ancestor ? MAX(0, quota_of(ancestor, dimension) -
                                         ancestor->tallies[TALLY_NON_PREEMPTIBLE][dimension])
                            : non_preemptible;
    return tallies[TALLY_ALLOCATED][dimension] + tallies[TALLY_PAUSED][dimension] +
           waiting(project, TALLY_WAITING, dimension) - non_preemptible +
           MIN(non_preemptible, room);
}

/* Its children must have been summed up already. */
static void sum_up(const struct sched *sched, struct branch *branch, size_t dimension)
{
    int64_t asked = branch->node->is_project ? asked_by_project(branch, dimension) : 0,
            deserved = 0;
    for (const struct branch *child = branch->first_child; child; child = child->next_sibling) {
        asked += child->tallies[TALLY_ASKED][dimension];
        deserved += child->tallies[TALLY_DESERVED][dimension];
    }
    asked = MIN(asked, MIN(branch->node->limit[dimension], sched->quota->totals[dimension]));
    if (quota_of(branch, dimension) != UNBOUNDED)
        deserved = quota_of(branch, dimension);
    branch->tallies[TALLY_ASKED][dimension] = asked;
    branch->tallies[TALLY_DESERVED][dimension] = MIN(asked, deserved);
}

static double recent_part(const struct sched *sched, const struct branch *branch, size_t dimension)
{
    double part = dimension >= sched->n_resources ? branch->recent[RECENT_CARDS]
                  : dimension == RESOURCE_CPU     ? branch->recent[RECENT_CPU]
                  : dimension == RESOURCE_MEM     ? branch->recent[RECENT_MEM]
                                                  : 0;
    return RECENT_STEP * round(part / RECENT_STEP);
}

/* Gives each child what it deserves, and returns what is left. */
static int64_t list_takers(const struct sched *sched, const struct branch *parent, size_t dimension,
                           enum tally tally, struct takers *out)
{
    int64_t left = parent->tallies[tally][dimension], weights = 0;
    for (const struct branch *it = parent->first_child; it; it = it->next_sibling)
        if (it->tallies[TALLY_ASKED][dimension] > it->tallies[TALLY_DESERVED][dimension])
            weights += it->node->weight_milli;
    for (const struct branch *it = parent->first_child; it; it = it->next_sibling) {
        int64_t *share = &it->tallies[tally][dimension];
        *share = it->tallies[TALLY_DESERVED][dimension];
        left -= *share;
        int64_t wanted = it->tallies[TALLY_ASKED][dimension] - *share;
        if (!wanted || !it->node->weight_milli)
            continue;
        double weight = (double)it->node->weight_milli / (double)weights;
        double used = tally == TALLY_SHARE ? recent_part(sched, it, dimension) : weight;
        APPEND(out->items, out->count) =
            (struct taker){ share, wanted, MAX(0, weight + (weight - used)),
                            .plain_weight = weight };
    }
    return MAX(left, 0);
}

/* Divides by weight, and again what those who are full leave. Returns what nobody takes. */
static double fill(const struct takers *takers, double left)
{
    for (bool spilled = true; spilled;) {
        double weights = 0, amount = left;
        for (size_t i = 0; i < takers->count; i++)
            weights += takers->items[i].full ? 0 : takers->items[i].weight;
        spilled = false;
        for (struct taker *it = takers->items; weights > 0 && it != takers->items + takers->count;
             it++) {
            if (it->full)
                continue;
            double part = amount * it->weight / weights, room = (double)it->wanted - it->given;
            spilled |= it->full = part >= room;
            it->given += MIN(part, room);
            left -= MIN(part, room);
        }
    }
    return MAX(left, 0);
}

/* Rounds down to whole units. What is left over goes to the largest remainders, then the first. */
static void hand_out(const struct takers *takers, int64_t unit)
{
    const double slack = 1e-6; /* for what division has lost */
    double remainder_sum = 0;
    for (struct taker *it = takers->items; it != takers->items + takers->count; it++) {
        int64_t whole = it->full ? it->wanted : unit * (int64_t)(it->given / (double)unit + slack);
        *it->share += whole;
        it->wanted -= whole;
        it->given -= (double)whole;
        remainder_sum += it->given;
    }
    for (int64_t left = llround(remainder_sum); left > 0;) {
        struct taker *best = NULL;
        for (struct taker *it = takers->items; it != takers->items + takers->count; it++)
            if (it->wanted > 0 && (!best || it->given > best->given + slack * (double)unit))
                best = it;
        if (!best)
            return;
        int64_t more = MIN(MIN(unit, left), best->wanted);
        *best->share += more;
        best->wanted = 0;
        left -= more;
    }
}

static void divide(const struct sched *sched, const struct branch *parent, size_t dimension,
                   enum tally tally)
{
    struct takers takers = { 0 };
    double left = fill(&takers, (double)list_takers(sched, parent, dimension, tally, &takers));
    for (size_t i = 0; i < takers.count; i++) /* recent use may have left some with no weight */
        takers.items[i].weight = takers.items[i].plain_weight;
    fill(&takers, left);
    bool whole = tally == TALLY_SHARE && !sched->quota->n_fractional;
    hand_out(&takers, whole ? dimension_scale(sched->machine, dimension) : 1);
    free(takers.items);
}

/* Below 0 while it is under quota, below 1 while it is under its share. */
static double pressure_in(const struct sched *sched, const struct branch *branch, size_t dimension)
{
    double use = (double)quota_use(branch, dimension);
    double deserved = (double)branch->tallies[TALLY_DESERVED][dimension];
    double share = (double)branch->tallies[TALLY_SHARE][dimension];
    if (use < deserved)
        return use / deserved - 1;
    return use < share ? (use - deserved) / (share - deserved)
                       : 1 + (use - share) / (double)MAX(sched->quota->totals[dimension], 1);
}

/* Judged by the dimensions that it waits for; if any of those has a quota, by those alone. */
static void update_pressure(const struct sched *sched, struct branch *branch)
{
    double pressures[2] = { -INFINITY, -INFINITY };
    branch->borrows = branch->parent && branch->parent->borrows;
    for (size_t i = 0; i < sched->quota->n_dimensions; i++) {
        branch->borrows |= quota_use(branch, i) > quota_of(branch, i);
        double *pressure = &pressures[quota_nearest(branch, i) != NULL];
        if (branch->tallies[TALLY_WAITING][i] || branch->tallies[TALLY_PAUSED][i])
            *pressure = MAX(*pressure, pressure_in(sched, branch, i));
    }
    branch->pressure = pressures[pressures[true] > -INFINITY];
}

void share_plan(struct sched *sched)
{
    if (!own(sched)->enabled)
        return;
    recent_refresh(sched);
    struct branch *root = own(sched)->branches, *end = root + sched->machine->quotas.n_nodes;
    for (size_t i = 0; own(sched)->shares_stale && i < own(sched)->n_dimensions; i++) {
        for (struct branch *it = end; it > root; it--)
            sum_up(sched, it - 1, i);
        root->tallies[TALLY_SHARE][i] = root->tallies[TALLY_PLAIN_SHARE][i] = own(sched)->totals[i];
        for (const struct branch *it = root; it < end; it++) {
            divide(sched, it, i, TALLY_SHARE);
            divide(sched, it, i, TALLY_PLAIN_SHARE);
        }
    }
    for (struct branch *it = root; own(sched)->shares_stale && it < end; it++)
        update_pressure(sched, it);
    own(sched)->shares_stale = false;
}

void share_find_fork(const struct branch **a, const struct branch **b)
{
    while ((*a)->parent != (*b)->parent)
        if ((*a)->depth >= (*b)->depth)
            *a = (*a)->parent;
        else
            *b = (*b)->parent;
}

bool share_before(const struct branch *a, const struct branch *b)
{
    share_find_fork(&a, &b);
    return a->pressure != b->pressure ? a->pressure < b->pressure : a < b;
}

void share_figures(const struct sched *sched, size_t node, struct quota_figures *ret)
{
    const struct branch *branch = &sched->quota->branches[node];
    for (size_t i = 0; i < sched->quota->n_dimensions; i++) {
        int64_t claimed = branch->tallies[TALLY_CLAIMED][i];
        ret[i] = (struct quota_figures){
            .held = branch->tallies[TALLY_ALLOCATED][i] - claimed,
            .waiting =
                waiting(branch, TALLY_WAITING, i) + branch->tallies[TALLY_PAUSED][i] + claimed,
            .fair_share = branch->tallies[TALLY_SHARE][i],
        };
    }
}
