/* Whether a demand fits in the room that a ledger leaves. */
#include "sched/place/private.h"

int64_t fit_cap_for_card(const struct sched *sched, const struct ledger *ledger, size_t card)
{
    if (!ledger->caps)
        return UNBOUNDED;
    size_t model = sched->place->card_facts[card].dimension;
    return MIN(ledger->caps[sched->n_resources], model ? ledger->caps[model] : UNBOUNDED);
}

int64_t fit_card_room(const struct sched *sched, const struct ledger *ledger, size_t card)
{
    int64_t left = ledger_card_free(sched, ledger, card),
            most = fit_cap_for_card(sched, ledger, card);
    return most >= WHOLE_CARD ? left
                              : MIN(left, card_fraction_amount(&sched->machine->cards[card], most));
}

/* How many of the lane's free cards one job may take, of whatever models of one vendor. */
static int64_t cards_of_one_vendor(const struct sched *sched, const struct ledger *ledger,
                                   const struct lane *lane, const struct node *slice)
{
    int64_t taken[DIMENSIONS_MAX] = { 0 }, counts[VENDOR_COUNT] = { 0 }, most = 0;
    for (size_t i = slice->first_card; i < slice->first_card + slice->n_cards; i++) {
        size_t model = sched->place->card_facts[i].dimension;
        if (!lane->cards[i] || ledger->cards[i] ||
            (model && ++taken[model] > fit_cap_for_card(sched, ledger, i) / WHOLE_CARD))
            continue;
        int64_t count = ++counts[sched->machine->cards[i].vendor];
        most = MAX(most, count);
    }
    return ledger->caps ? MIN(most, ledger->caps[sched->n_resources] / WHOLE_CARD) : most;
}

int64_t fit_cards_of_one_model(const struct sched *sched, const struct ledger *ledger,
                               const bool *cards, size_t node)
{
    const struct node *slice = &sched->machine->nodes[node];
    size_t end = slice->first_card + slice->n_cards;
    int64_t most = 0;
    for (size_t first = slice->first_card; first + (size_t)most < end; first++) {
        if (!cards[first] || ledger->cards[first])
            continue;
        int64_t count = 0;
        for (size_t i = first; i < end; i++)
            count += cards[i] && !ledger->cards[i] &&
                     sched->place->card_facts[i].model == sched->place->card_facts[first].model;
        most = MAX(most, MIN(count, fit_cap_for_card(sched, ledger, first) / WHOLE_CARD));
    }
    return most;
}

void fit_room(const struct sched *sched, const struct ledger *ledger, const struct lane *lane,
              size_t node, int64_t *ret_room)
{
    if (lane_is_barred(lane, node)) {
        memset(ret_room, 0, sched->n_demands * sizeof *ret_room);
        return;
    }
    for (size_t resource = 0; resource < sched->n_resources; resource++)
        ret_room[resource] = MIN(ledger_free_amount(sched, ledger, node, resource),
                                 ledger->caps ? ledger->caps[resource] : UNBOUNDED);

    const struct node *slice = &sched->machine->nodes[node];
    int64_t whole = 0, mem = 0, fraction = 0;
    for (size_t i = slice->first_card; i < slice->first_card + slice->n_cards; i++) {
        if (!lane->cards[i] || ledger->cards[i] >= sched->place->card_facts[i].capacity)
            continue;
        const struct card *card = &sched->machine->cards[i];
        int64_t left = fit_card_room(sched, ledger, i);
        whole += !ledger->cards[i];
        mem = MAX(mem, left < card_capacity(card) ? MIN(left, card->mem) : card->mem);
        fraction = MAX(fraction, card->mem ? card_amount_fraction(card, left) : left);
    }
    if (whole > 1 && !lane->mixed)
        whole = fit_cards_of_one_model(sched, ledger, lane->cards, node);
    else if (whole > 1 || (whole && ledger->caps))
        whole = cards_of_one_vendor(sched, ledger, lane, slice);

    int64_t *extra = ret_room + sched->n_resources;
    extra[DEMAND_CARDS] = whole;
    extra[DEMAND_SHARE_MEM] = mem;
    extra[DEMAND_SHARE_FRACTION] = fraction;
    /* A guess is corrected only by a run, so a job that would be alone never waits on one. */
    bool alone = !ledger->nodes[node * NODE_RESOURCES + RESOURCE_CPU] &&
                 !ledger->nodes[node * NODE_RESOURCES + RESOURCE_MEM];
    extra[DEMAND_EXPECTED_MEM] = ledger->outside[node] == LEDGER_CLOSED ? -1
                                 : alone ? sched->machine->nodes[node].mem
                                         : ledger_free_amount(sched, ledger, node, RESOURCE_MEM);
}

void fit_most_room(const struct sched *sched, const struct ledger *ledger, const struct lane *lane,
                   int64_t *ret_room)
{
    int64_t room[VECTOR_MAX];
    memset(ret_room, 0, sched->n_demands * sizeof *ret_room);
    for (size_t node = lane->first_node; node < lane->end_node; node++) {
        fit_room(sched, ledger, lane, node, room);
        for (size_t i = 0; i < sched->n_demands; i++)
            ret_room[i] = MAX(ret_room[i], room[i]);
    }
}

size_t fit_shortfalls(const struct sched *sched, const int64_t *demand, const int64_t *room)
{
    size_t count = 0;
    for (size_t i = 0; i < sched->n_demands; i++)
        count += demand[i] > room[i];
    return count;
}

bool fit_on_node(const struct sched *sched, const struct ledger *ledger, const struct group *group,
                 size_t node)
{
    if (group->needs.cpu_milli > ledger_free_amount(sched, ledger, node, RESOURCE_CPU))
        return false; /* the usual case, and the cheap one */
    int64_t room[VECTOR_MAX] = { 0 };
    fit_room(sched, ledger, group->lane, node, room);
    return fit_shortfalls(sched, group->demand, room) == 0;
}

bool fit_anywhere(const struct sched *sched, const struct ledger *ledger, const struct group *group)
{
    for (size_t node = group->lane->first_node; node < group->lane->end_node; node++)
        if (fit_on_node(sched, ledger, group, node))
            return true;
    return false;
}
