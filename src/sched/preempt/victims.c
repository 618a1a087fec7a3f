/* Chooses the jobs to evict or pause for another, losing the least work.
 *
 * A trial takes victims out of the real tallies, so that each is judged by what its project
 * would still have without the others. All are put back before anything is returned. */
#include <math.h>

#include "sched/preempt/preempt.h"

struct trial {
    struct sched *sched;
    struct preempt_request request;
    bool resuming;
    size_t node;
    struct ledger ledger;
    int64_t entitled[DIMENSIONS_MAX]; /* the caps on the job, apart from limits */
    struct run **reachable;           /* in order of starting */
    size_t n_reachable;
    struct victim *victims;
    size_t n_victims;
    int64_t weighed_at;
    bool lacked_cards; /* so that it took victims for them */
};

/* Compared member by member; lower is better. */
struct loss {
    int64_t priority;
    int64_t under_share;  /* such victims would soon take their room back from a third job */
    double lost, delayed; /* work, of those that are evicted and of those that pause */
    double price;
};

static bool is_less(struct loss a, struct loss b)
{
    if (a.priority != b.priority)
        return a.priority < b.priority;
    if (a.under_share != b.under_share)
        return a.under_share < b.under_share;
    if (a.lost != b.lost)
        return a.lost < b.lost;
    return a.delayed != b.delayed ? a.delayed < b.delayed : a.price < b.price;
}

/* Work is weighed as of a moment at which a pass is made anyway, so that an extra one, as after a
 * restart, chooses no other victims. */
static int64_t moment_of_weighing(const struct sched *sched, const struct job *job)
{
    int64_t moment = MAX(last_tick(sched), job->ready_since);
    for (const struct run *run = sched->place->runs; run; run = run->next)
        moment = MAX(moment, run->started_at);
    return moment;
}

/* How long it has run, times its largest part of any resource. */
static double work_of(const struct trial *trial, const struct run *run)
{
    const struct sched *sched = trial->sched;
    int64_t amounts[DIMENSIONS_MAX];
    double size = 0;
    quota_size_run(sched, run, amounts);
    for (size_t i = 0; i <= sched->n_resources; i++)
        size = MAX(size, (double)amounts[i] / (double)MAX(sched->quota->totals[i], 1));
    return size *
           (double)(1 + attempt_run_ms(run->started_at, run->interruption, trial->weighed_at));
}

/* For each of `units` that their going gains. */
static struct loss loss_of(const struct trial *trial, const struct victim *victims, size_t count,
                           double units)
{
    struct loss loss = { .priority = INT64_MIN };
    for (const struct victim *it = victims; it != victims + count; it++) {
        if (trial->request.right == RIGHT_PRIORITY)
            loss.priority = MAX(loss.priority, it->run->job->group->traits.priority);
        else
            loss.under_share += !it->over_share;
        *(it->pause ? &loss.delayed : &loss.lost) += work_of(trial, it->run) / units;
    }
    return loss;
}

static void set_taken(struct trial *trial, struct victim victim, bool taken)
{
    quota_charge(trial->sched, victim.run, -1);
    if (victim.pause) {
        victim.run->paused = taken;
        ledger_book_cpus(&trial->ledger, victim.run, taken ? -1 : +1);
    } else {
        victim.run->evicted = taken;
        ledger_book(trial->sched, &trial->ledger, victim.run, taken ? -1 : +1);
    }
    quota_charge(trial->sched, victim.run, +1);
}

static void put_back(struct trial *trial, size_t count)
{
    while (trial->n_victims > count)
        set_taken(trial, trial->victims[--trial->n_victims], false);
}

/* What is missing: of a card, under a branch's limit, or else of a resource on the node. */
struct lack {
    size_t dimension;
    const struct card_hold *card;
    const struct branch *limited;
    const size_t *family; /* if set, the resource is to come from borrowers of these cards */
};

static int64_t amount_lacked(const struct trial *trial, struct lack lack)
{
    size_t dimension = lack.dimension;
    if (lack.card)
        return lack.card->amount - ledger_card_free(trial->sched, &trial->ledger, lack.card->card);
    int64_t room = lack.limited
                       ? quota_limit_left(lack.limited, dimension) +
                             lack.limited->tallies[TALLY_LEAVING][dimension]
                       : ledger_free_amount(trial->sched, &trial->ledger, trial->node, dimension);
    return trial->request.wants[dimension] ? trial->request.wants[dimension] - room : 0;
}

static int64_t amount_in_use(const struct trial *trial, const struct run *run, struct lack lack)
{
    if (lack.card) {
        for (size_t i = 0; i < run->n_holds; i++)
            if (run->holds[i].card == lack.card->card)
                return run->holds[i].amount;
        return 0;
    }
    const struct branch *above = run->job->group->branch;
    while (above && above != lack.limited)
        above = above->parent;
    bool elsewhere = lack.limited ? !above
                                  : (lack.dimension < NODE_RESOURCES && run->node != trial->node) ||
                                        (lack.dimension == RESOURCE_CPU && run->paused);
    int64_t amounts[DIMENSIONS_MAX];
    quota_size_run(trial->sched, run, amounts);
    return elsewhere ? 0 : amounts[lack.dimension];
}

static bool could_serve(const struct trial *trial, size_t card, size_t family)
{
    return trial->request.group->lane->cards[card] &&
           card_family(&trial->sched->place->card_facts[card], trial->request.group->lane) ==
               family;
}

/* A card has to be given up by a project that borrows cards, or cards of its model. */
static bool judge(const struct trial *trial, struct run *run, struct lack lack, struct victim *ret)
{
    size_t dimension = lack.dimension;
    size_t model = lack.card ? trial->sched->place->card_facts[lack.card->card].dimension : 0;
    if (model && rights_must_yield(trial->sched, &trial->request, run, model))
        dimension = model;
    else if (!rights_must_yield(trial->sched, &trial->request, run, dimension))
        return false;
    bool pause = dimension == RESOURCE_CPU && !lack.limited && !run->grant.exclusive;
    *ret = (struct victim){ run, pause, rights_over_share(run, dimension) };
    return pause || !trial->resuming;
}

static bool judge_by_cards(const struct trial *trial, struct run *run, size_t family,
                           struct victim *ret)
{
    for (const struct card_hold *it = run->holds; it != run->holds + run->n_holds; it++)
        if (could_serve(trial, it->card, family) &&
            judge(trial, run, (struct lack){ trial->sched->n_resources, .card = it }, ret))
            return true;
    return false;
}

static bool take_victims_for(struct trial *trial, struct lack lack)
{
    for (int64_t lacked; (lacked = amount_lacked(trial, lack)) > 0;) {
        struct victim best = { 0 }, victim;
        struct loss least = { 0 };
        for (size_t i = trial->n_reachable; i-- > 0;) { /* the newest loses a tie */
            struct run *run = trial->reachable[i];
            int64_t in_use = run->evicted ? 0 : amount_in_use(trial, run, lack);
            if (!in_use || !(lack.family ? judge_by_cards(trial, run, *lack.family, &victim)
                                         : judge(trial, run, lack, &victim)))
                continue;
            struct loss loss = loss_of(trial, &victim, 1, (double)MIN(in_use, lacked));
            if (!best.run || is_less(loss, least)) {
                best = victim;
                least = loss;
            }
        }
        if (!best.run)
            return false;
        set_taken(trial, trial->victims[trial->n_victims++] = best, true);
    }
    return true;
}

static int64_t count_free_cards(const struct trial *trial, size_t family)
{
    const struct node *node = &trial->sched->machine->nodes[trial->node];
    int64_t count = 0;
    for (size_t i = node->first_card; i < node->first_card + node->n_cards; i++)
        count += could_serve(trial, i, family) && !trial->ledger.cards[i];
    return count;
}

/* Counts the card among what the job wants, and takes victims until it has room there. */
static bool clear_card(struct trial *trial, size_t at)
{
    const struct sched *sched = trial->sched;
    const struct card *card = &sched->machine->cards[at];
    struct card_hold hold = { at, place_amount_of_card(&trial->request.group->needs, card) };
    if (hold.amount > ledger_card_free(sched, &sched->place->drained, at))
        return false;
    const size_t dimensions[] = { sched->n_resources, sched->place->card_facts[at].dimension };
    for (size_t i = 0; i < COUNT_OF(dimensions) && dimensions[i]; i++) {
        trial->request.wants[dimensions[i]] += card_amount_fraction(card, hold.amount);
        if (trial->request.wants[dimensions[i]] > trial->entitled[dimensions[i]])
            return false;
    }
    return take_victims_for(trial, (struct lack){ sched->n_resources, .card = &hold });
}

/* A victim that frees several of the cards still needed costs that much less for each. */
static bool price_card(struct trial *trial, size_t card, size_t family, int64_t needed,
                       struct loss *ret)
{
    struct preempt_request request = trial->request;
    size_t first = trial->n_victims;
    int64_t free_before = count_free_cards(trial, family);
    bool cleared = clear_card(trial, card);
    int64_t gained = MIN(count_free_cards(trial, family) - free_before, needed);
    *ret = loss_of(trial, trial->victims + first, trial->n_victims - first, (double)MAX(gained, 1));
    ret->price = trial->sched->place->card_facts[card].price;
    put_back(trial, first);
    trial->request = request;
    return cleared;
}

static bool clear_cards(struct trial *trial, size_t family)
{
    const struct node *node = &trial->sched->machine->nodes[trial->node];
    AUTO_FREE bool *chosen = xcalloc(trial->sched->machine->n_cards, sizeof *chosen);
    for (int64_t needed = trial->request.group->needs.gpus; needed > 0; needed--) {
        size_t best = SIZE_MAX;
        struct loss least = { 0 }, loss;
        for (size_t i = node->first_card + node->n_cards; i-- > node->first_card;) {
            if (!chosen[i] && could_serve(trial, i, family) &&
                price_card(trial, i, family, needed, &loss) &&
                (best == SIZE_MAX || is_less(loss, least))) {
                best = i;
                least = loss;
            }
        }
        if (best == SIZE_MAX || !clear_card(trial, best))
            return false;
        chosen[best] = true;
    }
    return true;
}

/* Takes victims for all that the job lacks. CPUs come last, since evictions for other things
 * free some, and the remaining victims need only pause. With `by_size`, the cards' borrowers are
 * chosen for the other resources that they free, and not for losing least. */
static bool clear_all(struct trial *trial, size_t family, bool by_size)
{
    const struct sched *sched = trial->sched;
    const struct group *group = trial->request.group;
    memset(trial->request.wants, 0, sizeof trial->request.wants);
    memcpy(trial->request.wants, group->demand,
           (trial->resuming ? 1 : sched->n_resources) * sizeof(int64_t));
    for (size_t i = sched->n_resources; by_size && i-- > 0;)
        take_victims_for(trial, (struct lack){ i, .family = &family });
    if (!trial->resuming && !clear_cards(trial, family))
        return false;
    trial->lacked_cards = trial->n_victims > 0;
    for (const struct branch *it = group->branch; it && !trial->resuming; it = it->parent)
        for (size_t i = 0; i < sched->quota->n_dimensions; i++)
            if (!take_victims_for(trial, (struct lack){ i, .limited = it }))
                return false;
    for (size_t i = sched->n_resources; i-- > 0;)
        if (!take_victims_for(trial, (struct lack){ .dimension = i }))
            return false;
    return true;
}

/* The trial's ledger, with all the caps on the job. */
static struct ledger view_of(const struct trial *trial, int64_t *caps)
{
    memcpy(caps, trial->entitled, sizeof trial->entitled);
    quota_cap_limits(trial->sched, trial->request.group->branch, true, caps);
    return ledger_capped(&trial->ledger, caps);
}

static bool fits(const struct trial *trial)
{
    int64_t caps[DIMENSIONS_MAX];
    if (trial->resuming)
        return trial->request.wants[RESOURCE_CPU] <= trial->entitled[RESOURCE_CPU] &&
               amount_lacked(trial, (struct lack){ .dimension = RESOURCE_CPU }) <= 0;
    struct ledger view = view_of(trial, caps);
    return fit_on_node(trial->sched, &view, trial->request.group, trial->node);
}

static void drop_needless_victims(struct trial *trial)
{
    for (size_t i = trial->n_victims; i-- > 0;) {
        set_taken(trial, trial->victims[i], false);
        if (fits(trial))
            memmove(trial->victims + i, trial->victims + i + 1,
                    (--trial->n_victims - i) * sizeof *trial->victims);
        else
            set_taken(trial, trial->victims[i], true);
    }
}

static void write_plan(const struct trial *trial, struct preempt_plan *ret)
{
    preempt_plan_free(ret);
    *ret =
        (struct preempt_plan){ xmemdup(trial->victims, trial->n_victims * sizeof *trial->victims),
                               trial->n_victims, .place.node = trial->node };
    int64_t caps[DIMENSIONS_MAX];
    struct ledger view = view_of(trial, caps);
    if (!trial->resuming)
        place_run(trial->sched, &view, trial->request.group, &ret->place);
}

/* Keeps the plan in *best if it loses less than *least, whose price is infinite at first. */
static void try_family(struct trial *trial, size_t family, struct preempt_plan *best,
                       struct loss *least)
{
    trial->lacked_cards = false;
    bool cleared = clear_all(trial, family, false);
    if (!cleared && trial->lacked_cards) {
        put_back(trial, 0);
        cleared = clear_all(trial, family, true);
    }
    if (cleared && fits(trial)) {
        drop_needless_victims(trial);
        struct loss loss = loss_of(trial, trial->victims, trial->n_victims, 1);
        if (isinf(least->price) || is_less(loss, *least)) {
            write_plan(trial, best);
            *least = loss;
        }
    }
    put_back(trial, 0);
}

static void try_node(struct trial *trial, struct preempt_plan *best, struct loss *least)
{
    const struct node *node = &trial->sched->machine->nodes[trial->node];
    if (trial->resuming || !trial->request.group->needs.gpus) {
        try_family(trial, 0, best, least);
        return;
    }
    AUTO_FREE bool *tried = xcalloc(trial->sched->machine->n_cards, sizeof *tried);
    for (size_t i = node->first_card; i < node->first_card + node->n_cards; i++) {
        size_t family =
            card_family(&trial->sched->place->card_facts[i], trial->request.group->lane);
        if (!tried[family])
            try_family(trial, family, best, least);
        tried[family] = true;
    }
}

bool victims_choose(struct sched *sched, struct job *job, enum right right,
                    const struct ledger *base, struct preempt_plan *ret)
{
    assert(!job->run || run_awaits_resume(job->run));
    const struct group *group = job->group;
    struct trial trial = { sched,
                           { group, right, { 0 } },
                           .resuming = job->run != NULL,
                           .weighed_at = moment_of_weighing(sched, job),
                           .node = job->run ? job->run->node : group->lane->first_node };
    size_t end_node = job->run ? trial.node + 1 : group->lane->end_node;
    for (struct run *run = sched->place->runs; run; run = run->next)
        if (rights_may_reach(sched, group->branch, trial.request.right, run))
            APPEND(trial.reachable, trial.n_reachable) = run;
    trial.victims = xcalloc(trial.n_reachable, sizeof *trial.victims);
    ledger_copy(sched, &trial.ledger, base);
    quota_no_caps(sched, trial.entitled);
    rights_cap(sched, group->branch, trial.request.right, trial.entitled);
    if (group->traits.non_preemptible)
        quota_cap_non_preemptible(sched, group->branch, trial.entitled);

    struct loss least = { .price = INFINITY };
    for (; trial.node < end_node; trial.node++)
        try_node(&trial, ret, &least);
    assert(!trial.n_victims);
    ret->job = job;
    ret->right = right;
    ledger_free(&trial.ledger);
    free(trial.victims);
    free(trial.reachable);
    return !isinf(least.price);
}

void preempt_plan_free(struct preempt_plan *plan)
{
    free(TAKE(plan->victims));
    free(TAKE(plan->place.holds));
}
