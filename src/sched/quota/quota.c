/* Tallies for each branch of the quota tree, and the caps that follow from them. */
#include "sched/quota/private.h"

struct quota_state *quota_new(void)
{
    return xcalloc(1, sizeof(struct quota_state));
}

void quota_free(struct sched *sched)
{
    MAP_FOREACH(struct project, project, &own(sched)->projects) {
        map_remove(&own(sched)->projects, project);
        free(project->name);
        free(project);
    }
    free(own(sched)->spent.items);
    free(own(sched));
}

void quota_set_spent(struct sched *sched, const struct spent_budgets *spent)
{
    struct spent_budgets *kept = &own(sched)->spent;
    free(TAKE(kept->items));
    kept->count = 0;
    for (size_t i = 0; i < spent->count; i++)
        APPEND(kept->items, kept->count) = spent->items[i];
}

void quota_bind(struct sched *sched)
{
    const struct quotas *quotas = &sched->machine->quotas;
    if (!quotas->n_nodes)
        quotas_settle(sched->machine);
    own(sched)->enabled = quotas->declared || sched->settings.preemption.by_priority;
    own(sched)->n_dimensions = dimension_count(sched->machine);
    for (size_t i = 0; i < own(sched)->n_dimensions; i++)
        own(sched)->totals[i] = dimension_total(sched->machine, i);
    own(sched)->branches = xcalloc(quotas->n_nodes, sizeof *own(sched)->branches);
    for (size_t i = 0; i < quotas->n_nodes; i++) {
        struct branch *branch = &own(sched)->branches[i];
        int64_t *entries = xcalloc(TALLY_COUNT * own(sched)->n_dimensions, sizeof *entries);
        for (size_t tally = 0; tally < TALLY_COUNT; tally++)
            branch->tallies[tally] = entries + tally * own(sched)->n_dimensions;
        branch->node = &quotas->nodes[i];
        branch->parent = i ? &own(sched)->branches[branch->node->parent] : NULL;
        branch->depth = branch->parent ? branch->parent->depth + 1 : 0;
    }
    for (struct branch *it = own(sched)->branches + quotas->n_nodes - 1; it->parent; it--) {
        it->next_sibling = it->parent->first_child;
        it->parent->first_child = it;
    }
    for (size_t i = 0; i < own(sched)->spent.count; i++) {
        ssize_t at = quotas_find_project(quotas, own(sched)->spent.items[i].project);
        if (at >= 0)
            own(sched)->branches[at].spent = &own(sched)->spent.items[i];
    }
    own(sched)->n_fractional = 0;
    own(sched)->shares_stale = true;
    own(sched)->recent_at = NEVER;
}

void quota_unbind(struct sched *sched)
{
    for (size_t i = 0; i < sched->machine->quotas.n_nodes; i++)
        free(own(sched)->branches[i].tallies[0]);
    free(TAKE(own(sched)->branches));
}

struct branch *quota_branch_of(const struct sched *sched, const char *project)
{
    return &sched->quota->branches[quotas_charge_to(&sched->machine->quotas, project)];
}

static void add(struct sched *sched, const struct group *group, enum tally tally,
                const int64_t *amounts, int64_t times)
{
    for (struct branch *branch = group->branch; branch; branch = branch->parent)
        for (size_t i = 0; i < own(sched)->n_dimensions; i++) {
            /* A million jobs of a terabyte each are more than fits, and are taken off again. */
            int64_t *entry = &branch->tallies[tally][i];
            *entry = (int64_t)((uint64_t)*entry + (uint64_t)times * (uint64_t)amounts[i]);
        }
    own(sched)->shares_stale = true;
}

static bool is_fractional(const struct group *group)
{
    return needs_share(&group->needs) || group->needs.cpu_milli % 1000;
}

void quota_size_group(const struct sched *sched, struct group *group)
{
    const struct needs *needs = &group->needs;
    group->wants = xcalloc(sched->quota->n_dimensions, sizeof *group->wants);
    memcpy(group->wants, group->demand, sched->n_resources * sizeof *group->wants);
    for (size_t i = 0; sched->quota->enabled && i < sched->machine->n_cards; i++) {
        const struct card *card = &sched->machine->cards[i];
        if (!group->lane->cards[i] || needs->share_mem > card->mem)
            continue;
        int64_t wanted = needs->share_mem ? card_amount_fraction(card, needs->share_mem)
                                          : needs->share_fraction ?: needs->gpus * WHOLE_CARD;
        int64_t *cards = &group->wants[sched->n_resources];
        *cards = MIN(*cards ?: wanted, wanted);
        if (sched->place->card_facts[i].dimension)
            group->wants[sched->place->card_facts[i].dimension] = wanted;
    }
}

void quota_tally_waiting(struct sched *sched, struct group *group, size_t count)
{
    int64_t more = (int64_t)count - (int64_t)group->n_tallied;
    if (!own(sched)->enabled || !more)
        return;
    add(sched, group, TALLY_WAITING, group->wants, more);
    if (group->traits.non_preemptible)
        add(sched, group, TALLY_WAITING_NON_PREEMPTIBLE, group->wants, more);
    own(sched)->n_fractional += more * is_fractional(group);
    group->n_tallied = count;
}

void quota_size_run(const struct sched *sched, const struct run *run, int64_t *ret)
{
    memset(ret, 0, sched->quota->n_dimensions * sizeof *ret);
    memcpy(ret, run->job->group->demand, sched->n_resources * sizeof *ret);
    for (size_t i = 0; i < run->n_holds; i++) {
        size_t card = run->holds[i].card;
        int64_t part = card_amount_fraction(&sched->machine->cards[card], run->holds[i].amount);
        ret[sched->n_resources] += part;
        if (sched->place->card_facts[card].dimension)
            ret[sched->place->card_facts[card].dimension] += part;
    }
}

void quota_charge(struct sched *sched, const struct run *run, int sign)
{
    if (!own(sched)->enabled)
        return;
    const struct group *group = run->job->group;
    int64_t amounts[DIMENSIONS_MAX];
    quota_size_run(sched, run, amounts);
    if (run->paused && !run_is_leaving(run))
        add(sched, group, TALLY_PAUSED, (int64_t[DIMENSIONS_MAX]){ group->needs.cpu_milli }, sign);
    if (run->paused)
        amounts[RESOURCE_CPU] = 0;
    add(sched, group, TALLY_ALLOCATED, amounts, sign);
    if (run_is_leaving(run))
        add(sched, group, TALLY_LEAVING, amounts, sign);
    if (run->claim)
        add(sched, group, TALLY_CLAIMED, amounts, sign);
    if (group->traits.non_preemptible)
        add(sched, group, TALLY_NON_PREEMPTIBLE, amounts, sign);
    own(sched)->n_fractional += is_fractional(group) ? sign : 0;
}

const struct branch *quota_nearest(const struct branch *branch, size_t dimension)
{
    while (branch && quota_of(branch, dimension) == UNBOUNDED)
        branch = branch->parent;
    return branch;
}

static void lower(int64_t *entry, int64_t left)
{
    *entry = MIN(*entry, MAX(left, 0));
}

void quota_cap_within(const struct sched *sched, const struct branch *project, int64_t *caps)
{
    for (size_t i = 0; i < sched->quota->n_dimensions; i++) {
        const struct branch *ancestor = quota_nearest(project, i);
        if (ancestor)
            lower(&caps[i], quota_of(ancestor, i) - quota_use(ancestor, i));
    }
}

void quota_cap_non_preemptible(const struct sched *sched, const struct branch *project,
                               int64_t *caps)
{
    for (const struct branch *it = project; it; it = it->parent)
        for (size_t i = 0; i < sched->quota->n_dimensions; i++)
            lower(&caps[i], quota_of(it, i) - it->tallies[TALLY_NON_PREEMPTIBLE][i]);
}

void quota_cap_limits(const struct sched *sched, const struct branch *project, bool later,
                      int64_t *caps)
{
    for (const struct branch *it = project; it; it = it->parent)
        for (size_t i = 0; i < sched->quota->n_dimensions; i++)
            lower(&caps[i], quota_limit_left(it, i) + (later ? it->tallies[TALLY_LEAVING][i] : 0));
}

void quota_no_caps(const struct sched *sched, int64_t *ret)
{
    for (size_t i = 0; i < sched->quota->n_dimensions; i++)
        ret[i] = UNBOUNDED;
}

const int64_t *quota_caps(const struct sched *sched, const struct lane *lane, enum tier tier)
{
    if (!sched->quota->enabled)
        return NULL;
    const struct branch *project = lane->branch;
    int64_t *caps = lane->caps + tier * sched->quota->n_dimensions;
    quota_no_caps(sched, caps);
    quota_cap_limits(sched, project, false, caps);
    if (lane->non_preemptible)
        quota_cap_non_preemptible(sched, project, caps);
    if (tier == TIER_WITHIN || lane->backing_off)
        quota_cap_within(sched, project, caps);
    return caps;
}

bool quota_allows(const struct sched *sched, const struct group *group, enum tier tier)
{
    struct ledger empty =
        ledger_capped(&sched->place->drained, quota_caps(sched, group->lane, tier));
    return !empty.caps || fit_anywhere(sched, &empty, group);
}

bool quota_allows_with_budget(const struct sched *sched, const struct group *group)
{
    int64_t caps[DIMENSIONS_MAX];
    if (!sched->quota->enabled)
        return true;
    quota_no_caps(sched, caps);
    for (const struct branch *it = group->branch; it; it = it->parent)
        for (size_t i = 0; i < sched->quota->n_dimensions; i++)
            lower(&caps[i], MIN(it->node->limit[i],
                                group->traits.non_preemptible ? it->node->quota[i] : UNBOUNDED));
    struct ledger empty = ledger_capped(&sched->place->idle, caps);
    return fit_anywhere(sched, &empty, group);
}

bool quota_ever_allows(const struct sched *sched, const struct group *group)
{
    return !(group->branch->spent && group->traits.non_preemptible) &&
           quota_allows_with_budget(sched, group);
}
