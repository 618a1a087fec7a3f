/* Adding up bookings, and what they leave free. */
#include "sched/place/private.h"

/* The system itself takes some memory, and a job that asks for all of it must still start. So a
 * job that would be alone on its node ignores outside use of up to 1/8. */
enum { SYSTEM_PART = 8 };

void ledger_init(struct ledger *ledger, const struct machine *machine)
{
    size_t n_shared = machine_n_resources(machine) - NODE_RESOURCES;
    ledger->size =
        machine->n_nodes * NODE_RESOURCES + n_shared + machine->n_cards + machine->n_nodes;
    ledger->nodes = xcalloc(ledger->size, sizeof *ledger->nodes);
    ledger->shared = ledger->nodes + machine->n_nodes * NODE_RESOURCES;
    ledger->cards = ledger->shared + n_shared;
    ledger->outside = ledger->cards + machine->n_cards;
    ledger->caps = NULL;
}

void ledger_free(struct ledger *ledger)
{
    free(ledger->nodes);
}

void ledger_assign(struct ledger *to, const struct ledger *from)
{
    memcpy(to->nodes, from->nodes, from->size * sizeof *from->nodes);
}

void ledger_raise_to(struct ledger *ledger, const struct ledger *other)
{
    for (size_t i = 0; i < ledger->size; i++)
        ledger->nodes[i] = MAX(ledger->nodes[i], other->nodes[i]);
}

void ledger_add(struct ledger *ledger, const struct ledger *other, int sign)
{
    for (size_t i = 0; i < ledger->size; i++)
        ledger->nodes[i] += sign * other->nodes[i];
}

static bool drains_node(const struct machine *machine, const struct drain *drain, ssize_t node)
{
    return drain->kind == DRAIN_MACHINE ||
           (drain->kind == DRAIN_PARTITION && machine_find_node(machine, drain->name) == node);
}

void ledger_close(struct ledger *ledger, size_t node, size_t resource)
{
    *ledger_entry(ledger, node, resource) = LEDGER_CLOSED;
}

void ledger_close_card(struct ledger *ledger, size_t card)
{
    ledger->cards[card] = LEDGER_CLOSED;
}

void ledger_drain(const struct sched *sched, struct ledger *ledger, const struct drain *drain)
{
    const struct machine *machine = sched->machine;
    for (size_t node = 0; node < machine->n_nodes; node++)
        if (drains_node(machine, drain, (ssize_t)node))
            ledger_close(ledger, node, RESOURCE_CPU);
    ssize_t card = drain->kind == DRAIN_CARD ? machine_find_card(machine, drain->name) : -1;
    if (card >= 0)
        ledger_close_card(ledger, (size_t)card);
}

size_t sched_count_within(const struct sched *sched, const struct drain *drain)
{
    size_t count = 0;
    for (const struct run *run = sched->place->runs; run; run = run->next) {
        bool within = drains_node(sched->machine, drain, (ssize_t)run->node);
        for (size_t i = 0; drain->kind == DRAIN_CARD && i < run->grant.n_cards; i++)
            within |= strcmp(run->grant.cards[i].uuid, drain->name) == 0;
        count += within;
    }
    return count;
}

int64_t ledger_free_amount(const struct sched *sched, const struct ledger *ledger, size_t node,
                           size_t resource)
{
    const struct machine *machine = sched->machine;
    int64_t total = resource == RESOURCE_CPU   ? machine->nodes[node].cpu_milli
                    : resource == RESOURCE_MEM ? machine->nodes[node].mem
                                               : machine_total(machine, resource);
    int64_t booked = *ledger_entry(ledger, node, resource);
    if (resource == RESOURCE_MEM && (booked || ledger->outside[node] > total / SYSTEM_PART))
        booked += ledger->outside[node];
    return MAX(0, total - booked);
}

/* A job that would be alone on the card ignores the desktop, or a large one could never start. */
int64_t ledger_card_free(const struct sched *sched, const struct ledger *ledger, size_t card)
{
    const struct card_facts *facts = &sched->place->card_facts[card];
    if (!ledger->cards[card])
        return facts->capacity;
    return facts->single_process ? 0
                                 : MAX(0, facts->capacity - ledger->cards[card] - facts->desktop);
}

/* A job whose partition is gone still counts: beside its first card, or else on the first node. */
static size_t find_node(const struct machine *machine, const struct grant *grant)
{
    ssize_t named = machine_find_node(machine, grant->node);
    if (named >= 0)
        return (size_t)named;
    ssize_t card = grant->n_cards ? machine_find_card(machine, grant->cards[0].uuid) : -1;
    size_t node = 0;
    while (card >= (ssize_t)(machine->nodes[node].first_card + machine->nodes[node].n_cards))
        node++;
    return node;
}

void run_locate(const struct sched *sched, struct run *run)
{
    const struct machine *machine = sched->machine;
    run->node = find_node(machine, &run->grant);
    run->n_holds = 0;
    for (size_t i = 0; i < run->grant.n_cards; i++) {
        const struct card_grant *granted = &run->grant.cards[i];
        ssize_t at = machine_find_card(machine, granted->uuid);
        if (at < 0)
            continue;
        const struct card *card = &machine->cards[at];
        bool by_bytes = granted->fraction < WHOLE_CARD && granted->mem && card->mem;
        APPEND(run->holds, run->n_holds) = (struct card_hold){
            (size_t)at, by_bytes ? granted->mem : card_fraction_amount(card, granted->fraction)
        };
    }
}

static int64_t amount_of(const struct sched *sched, const struct run *run, size_t resource)
{
    return resource == RESOURCE_MEM ? run_memory(sched, run) : run->job->group->demand[resource];
}

void ledger_book(const struct sched *sched, struct ledger *ledger, const struct run *run, int sign)
{
    for (size_t resource = run->paused ? RESOURCE_MEM : RESOURCE_CPU; resource < sched->n_resources;
         resource++)
        *ledger_entry(ledger, run->node, resource) += sign * amount_of(sched, run, resource);
    for (size_t i = 0; i < run->n_holds; i++)
        ledger->cards[run->holds[i].card] += sign * run->holds[i].amount;
}

void ledger_book_cpus(struct ledger *ledger, const struct run *run, int sign)
{
    *ledger_entry(ledger, run->node, RESOURCE_CPU) += sign * run->job->group->needs.cpu_milli;
}

bool ledger_has_room(const struct sched *sched, const struct ledger *ledger, const struct run *run)
{
    for (size_t resource = 0; resource < sched->n_resources; resource++)
        if (amount_of(sched, run, resource) >
            ledger_free_amount(sched, ledger, run->node, resource))
            return false;
    for (size_t i = 0; i < run->n_holds; i++)
        if (run->holds[i].amount > ledger_card_free(sched, ledger, run->holds[i].card))
            return false;
    return true;
}

void ledger_copy(const struct sched *sched, struct ledger *ret, const struct ledger *from)
{
    ledger_init(ret, sched->machine);
    ledger_assign(ret, from);
}

int64_t sched_allocated(const struct sched *sched, ssize_t node, size_t resource)
{
    size_t end = node >= 0                   ? (size_t)node + 1
                 : resource < NODE_RESOURCES ? sched->machine->n_nodes
                                             : 1;
    int64_t sum = 0;
    for (size_t i = (size_t)MAX(node, 0); i < end; i++)
        sum += *ledger_entry(&sched->place->booked, i, resource) -
               *ledger_entry(&sched->place->drained, i, resource);
    return sum;
}

void sched_card_holders(const struct sched *sched, size_t card, holder_fn *visit, void *context)
{
    for (const struct run *run = sched->place->runs; run; run = run->next)
        for (size_t i = 0; i < run->n_holds; i++)
            if (run->holds[i].card == card)
                visit(context, run->job->id,
                      card_amount_fraction(&sched->machine->cards[card], run->holds[i].amount));
}
