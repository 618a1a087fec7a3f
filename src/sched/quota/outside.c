#include "sched/quota/outside.h"

#include "sched/quota/private.h"

static int64_t amount_in(const struct sched *sched, const struct outside_stretch *use,
                         size_t dimension)
{
    ssize_t card =
        dimension < sched->n_resources ? -1 : machine_find_card(sched->machine, use->card);
    return card >= 0 && (dimension == sched->n_resources ||
                         dimension == sched->place->card_facts[card].dimension)
               ? use->fraction
               : 0;
}

void quota_charge_outside(struct sched *sched, const struct outside_stretch *use, int sign)
{
    if (!own(sched)->enabled)
        return;
    for (struct branch *it = quota_branch_of(sched, use->project); it; it = it->parent)
        for (size_t i = 0; i < own(sched)->n_dimensions; i++)
            it->tallies[TALLY_ALLOCATED][i] += sign * amount_in(sched, use, i);
    own(sched)->recent_at = NEVER;
    own(sched)->shares_stale = true;
}

static bool is_beneath(const struct sched *sched, const struct outside_stretch *use,
                       const struct branch *branch)
{
    const struct branch *it = quota_branch_of(sched, use->project);
    while (it && it != branch)
        it = it->parent;
    return it;
}

int64_t quota_outside(const struct sched *sched, const struct branch *branch, size_t dimension)
{
    int64_t sum = 0;
    for (size_t i = 0; sched->quota->enabled && i < sched->outside.count; i++)
        if (is_beneath(sched, &sched->outside.items[i], branch))
            sum += amount_in(sched, &sched->outside.items[i], dimension);
    return sum;
}

bool outside_explain(const struct sched *sched, int64_t user, const struct branch *branch,
                     size_t dimension, const char *limit, struct reason *ret)
{
    AUTO_STRBUF struct strbuf uses = { 0 };
    for (size_t i = 0; i < sched->outside.count; i++) {
        const struct outside_stretch *use = &sched->outside.items[i];
        if (!amount_in(sched, use, dimension) ||
            !(branch ? is_beneath(sched, use, branch) : use->uid == user))
            continue;
        ssize_t card = machine_find_card(sched->machine, use->card);
        strbuf_separate(&uses, ", ");
        strbuf_printf(&uses, "%s (pid %d, user %s) on GPU %s", use->process, use->pid, use->user,
                      card_number(&sched->machine->cards[card]).text);
    }
    if (uses.length)
        reason_set(ret, branch ? REASON_PROJECT_LIMIT : REASON_USER_LIMIT,
                   "waits because %s, and use outside tessel counts: %s", limit, uses.data);
    return uses.length;
}
