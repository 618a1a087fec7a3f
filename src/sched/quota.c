#include "sched/quota.h"

#include "sched/fit.h"

void quota_bind(struct sched *sched)
{
    const struct quotas *quotas = &sched->machine->quotas;
    if (!quotas->n_nodes)
        quotas_settle(sched->machine);
    sched->governed = quotas->declared || sched->settings.preemption.by_priority;
    sched->n_dimensions = dimension_count(sched->machine);
    for (size_t i = 0; i < sched->n_dimensions; i++)
        sched->totals[i] = dimension_total(sched->machine, i);
    sched->branches = xcalloc(quotas->n_nodes, sizeof *sched->branches);
    for (size_t i = 0; i < quotas->n_nodes; i++) {
        struct branch *branch = &sched->branches[i];
        int64_t *entries = xcalloc(TALLY_COUNT * sched->n_dimensions, sizeof *entries);
        for (size_t tally = 0; tally < TALLY_COUNT; tally++)
            branch->tallies[tally] = entries + tally * sched->n_dimensions;
        branch->node = &quotas->nodes[i];
        branch->parent = i ? &sched->branches[branch->node->parent] : NULL;
        branch->depth = branch->parent ? branch->parent->depth + 1 : 0;
    }
    for (struct branch *it = sched->branches + quotas->n_nodes - 1; it->parent; it--) {
        it->next_sibling = it->parent->first_child;
        it->parent->first_child = it;
    }
    sched->n_fractional = 0;
    sched->shares_stale = true;
    sched->recent_at = NEVER;
}

void quota_unbind(struct sched *sched)
{
    MAP_FOREACH(struct party, party, &sched->parties) {
        map_remove(&sched->parties, party);
        free(party);
    }
    for (size_t i = 0; i < sched->machine->quotas.n_nodes; i++)
        free(sched->branches[i].tallies[0]);
    free(TAKE(sched->branches));
}

struct branch *quota_branch_of(const struct sched *sched, const char *project)
{
    return &sched->branches[quotas_charge_to(&sched->machine->quotas, project)];
}

static void add(struct sched *sched, const struct group *group, enum tally tally,
                const int64_t *amounts, int64_t times)
{
    for (struct branch *branch = group->branch; branch; branch = branch->parent)
        for (size_t i = 0; i < sched->n_dimensions; i++) {
            /* A million jobs of a terabyte each are more than fits, and are taken off again. */
            int64_t *entry = &branch->tallies[tally][i];
            *entry = (int64_t)((uint64_t)*entry + (uint64_t)times * (uint64_t)amounts[i]);
        }
    sched->shares_stale = true;
}

static bool is_fractional(const struct group *group)
{
    return needs_share(&group->needs) || group->needs.cpu_milli % 1000;
}

void quota_size_group(const struct sched *sched, struct group *group)
{
    const struct needs *needs = &group->needs;
    group->wants = xcalloc(sched->n_dimensions, sizeof *group->wants);
    memcpy(group->wants, group->demand, sched->n_resources * sizeof *group->wants);
    for (size_t i = 0; sched->governed && i < sched->machine->n_cards; i++) {
        const struct card *card = &sched->machine->cards[i];
        if (!group->lane->cards[i] || needs->share_mem > card->mem)
            continue;
        int64_t wanted = needs->share_mem ? card_amount_fraction(card, needs->share_mem)
                                          : needs->share_fraction ?: needs->gpus * WHOLE_CARD;
        int64_t *cards = &group->wants[sched->n_resources];
        *cards = MIN(*cards ?: wanted, wanted);
        if (sched->card_facts[i].dimension)
            group->wants[sched->card_facts[i].dimension] = wanted;
    }
}

void quota_tally_waiting(struct sched *sched, struct group *group, size_t count)
{
    int64_t more = (int64_t)count - (int64_t)group->n_tallied;
    if (!sched->governed || !more)
        return;
    add(sched, group, TALLY_WAITING, group->wants, more);
    if (group->standing.firm)
        add(sched, group, TALLY_WAITING_FIRM, group->wants, more);
    sched->n_fractional += more * is_fractional(group);
    group->n_tallied = count;
}

void quota_size_run(const struct sched *sched, const struct run *run, int64_t *ret)
{
    memset(ret, 0, sched->n_dimensions * sizeof *ret);
    memcpy(ret, run->job->group->demand, sched->n_resources * sizeof *ret);
    for (size_t i = 0; i < run->n_bookings; i++) {
        size_t card = run->bookings[i].card;
        int64_t part = card_amount_fraction(&sched->machine->cards[card], run->bookings[i].amount);
        ret[sched->n_resources] += part;
        if (sched->card_facts[card].dimension)
            ret[sched->card_facts[card].dimension] += part;
    }
}

void quota_charge(struct sched *sched, const struct run *run, int sign)
{
    if (!sched->governed)
        return;
    const struct group *group = run->job->group;
    int64_t amounts[DIMENSIONS_MAX];
    quota_size_run(sched, run, amounts);
    if (run->paused && !run_is_leaving(run))
        add(sched, group, TALLY_PAUSED, (int64_t[DIMENSIONS_MAX]){ group->needs.cpu_milli }, sign);
    if (run->paused)
        amounts[RESOURCE_CPU] = 0;
    add(sched, group, TALLY_HELD, amounts, sign);
    if (run_is_leaving(run))
        add(sched, group, TALLY_LEAVING, amounts, sign);
    if (run->claim)
        add(sched, group, TALLY_CLAIMED, amounts, sign);
    if (group->standing.firm)
        add(sched, group, TALLY_FIRM, amounts, sign);
    sched->n_fractional += is_fractional(group) ? sign : 0;
}

const struct branch *quota_governor(const struct branch *branch, size_t dimension)
{
    while (branch && quota_of(branch, dimension) == UNBOUNDED)
        branch = branch->parent;
    return branch;
}

static void lower(int64_t *entry, int64_t left)
{
    *entry = MIN(*entry, MAX(left, 0));
}

void quota_fence_within(const struct sched *sched, const struct branch *project, int64_t *fence)
{
    for (size_t i = 0; i < sched->n_dimensions; i++) {
        const struct branch *governor = quota_governor(project, i);
        if (governor)
            lower(&fence[i], quota_of(governor, i) - quota_use(governor, i));
    }
}

void quota_fence_firm(const struct sched *sched, const struct branch *project, int64_t *fence)
{
    for (const struct branch *it = project; it; it = it->parent)
        for (size_t i = 0; i < sched->n_dimensions; i++)
            lower(&fence[i], quota_of(it, i) - it->tallies[TALLY_FIRM][i]);
}

void quota_fence_limits(const struct sched *sched, const struct branch *project, bool later,
                        int64_t *fence)
{
    for (const struct branch *it = project; it; it = it->parent)
        for (size_t i = 0; i < sched->n_dimensions; i++)
            lower(&fence[i], quota_limit_left(it, i) + (later ? it->tallies[TALLY_LEAVING][i] : 0));
}

void quota_open_fence(const struct sched *sched, int64_t *ret)
{
    for (size_t i = 0; i < sched->n_dimensions; i++)
        ret[i] = UNBOUNDED;
}

const int64_t *quota_fence(const struct sched *sched, const struct lane *lane, enum tier tier)
{
    if (!sched->governed)
        return NULL;
    const struct branch *project = lane->party->key.branch;
    int64_t *fence = lane->fences + tier * sched->n_dimensions;
    quota_open_fence(sched, fence);
    quota_fence_limits(sched, project, false, fence);
    if (lane->firm)
        quota_fence_firm(sched, project, fence);
    if (tier == TIER_WITHIN || lane->backing_off)
        quota_fence_within(sched, project, fence);
    return fence;
}

bool quota_allows(const struct sched *sched, const struct group *group, enum tier tier)
{
    struct ledger empty = fenced(&sched->drained, quota_fence(sched, group->lane, tier));
    return !empty.fence || fit_anywhere(sched, &empty, group);
}

bool quota_ever_allows(const struct sched *sched, const struct group *group)
{
    int64_t fence[DIMENSIONS_MAX];
    if (!sched->governed)
        return true;
    quota_open_fence(sched, fence);
    for (const struct branch *it = group->branch; it; it = it->parent)
        for (size_t i = 0; i < sched->n_dimensions; i++)
            lower(&fence[i],
                  MIN(it->node->limit[i], group->standing.firm ? quota_of(it, i) : UNBOUNDED));
    struct ledger empty = fenced(&sched->idle, fence);
    return fit_anywhere(sched, &empty, group);
}
