#include "sched/ledger.h"

void ledger_init(struct ledger *ledger, const struct machine *machine)
{
    ledger->nodes = xcalloc(machine->n_nodes * RESOURCE_FIRST_COUNTED, sizeof *ledger->nodes);
    ledger->counted = xcalloc(machine->n_counted, sizeof *ledger->counted);
    ledger->cards = xcalloc(machine->n_cards, sizeof *ledger->cards);
}

void ledger_free(struct ledger *ledger)
{
    free(ledger->nodes);
    free(ledger->counted);
    free(ledger->cards);
}

static int64_t *booked_amount(const struct ledger *ledger, size_t node, size_t resource)
{
    if (resource < RESOURCE_FIRST_COUNTED)
        return &ledger->nodes[node * RESOURCE_FIRST_COUNTED + resource];
    return &ledger->counted[resource - RESOURCE_FIRST_COUNTED];
}

int64_t ledger_free_amount(const struct sched *sched, const struct ledger *ledger, size_t node,
                           size_t resource)
{
    const struct machine *machine = sched->machine;
    int64_t total = resource == RESOURCE_CPU ? machine->nodes[node].cpu_milli
                    : resource == RESOURCE_MEM
                        ? machine->nodes[node].mem
                        : machine->counted[resource - RESOURCE_FIRST_COUNTED].amount;
    return MAX(0, total - *booked_amount(ledger, node, resource));
}

int64_t ledger_card_free(const struct sched *sched, const struct ledger *ledger, size_t card)
{
    return MAX(0, card_capacity(&sched->machine->cards[card]) - ledger->cards[card]);
}

void run_locate(const struct sched *sched, struct run *run)
{
    const struct machine *machine = sched->machine;
    run->node = machine_find_node(machine, run->grant.node);
    run->n_bookings = 0;
    for (size_t i = 0; i < run->grant.n_cards; i++) {
        const struct card_grant *held = &run->grant.cards[i];
        ssize_t at = machine_find_card(machine, held->uuid);
        if (at < 0)
            continue;
        const struct card *card = &machine->cards[at];
        bool by_bytes = held->fraction < WHOLE_CARD && held->mem && card->mem;
        APPEND(run->bookings, run->n_bookings) =
            (struct booking){ (size_t)at,
                              by_bytes ? held->mem : card_fraction_amount(card, held->fraction) };
    }
}

void ledger_book(const struct sched *sched, struct ledger *ledger, const struct run *run, int sign)
{
    const int64_t *demand = run->job->group->demand;
    for (size_t resource = run->node < 0 ? RESOURCE_FIRST_COUNTED : 0;
         resource < sched->n_resources; resource++)
        *booked_amount(ledger, (size_t)run->node, resource) += sign * demand[resource];
    for (size_t i = 0; i < run->n_bookings; i++)
        ledger->cards[run->bookings[i].card] += sign * run->bookings[i].amount;
}

int64_t sched_allocated(const struct sched *sched, size_t resource)
{
    size_t n_nodes = resource < RESOURCE_FIRST_COUNTED ? sched->machine->n_nodes : 1;
    int64_t sum = 0;
    for (size_t node = 0; node < n_nodes; node++)
        sum += *booked_amount(&sched->booked, node, resource);
    return sum;
}

void sched_card_holders(const struct sched *sched, size_t card, holder_fn *visit, void *context)
{
    for (const struct run *run = sched->runs; run; run = run->next)
        for (size_t i = 0; i < run->n_bookings; i++)
            if (run->bookings[i].card == card)
                visit(context, run->job->id,
                      card_amount_fraction(&sched->machine->cards[card], run->bookings[i].amount));
}
