/* Booking the memory that is in use without having been reserved. */
#include "model/advice.h"
#include "sched/place/private.h"

/* A program that loads its data pauses now and then. This is longer than two samples apart. */
#define SETTLING_MS (20 * SECOND_MS)

/* Growth of less than 1/16 is noise. */
enum { GROWTH_PART = 16 };
/* With less than 1/32 of the machine's memory left, not even a job that reserves none starts. */
enum { FULL_PART = 32 };

int64_t memory_beyond_reserved(const struct job *job, int64_t bytes)
{
    const struct needs *needs = &job->group->needs;
    bytes = MIN(bytes, needs->mem_limit ?: bytes);
    return bytes >= needs->mem + MEM_WORTH_BOOKING ? bytes : 0;
}

void memory_note_run(struct sched *sched, struct run *run, int64_t bytes)
{
    ledger_book(sched, &own(sched)->booked, run, -1);
    run->mem_used = memory_beyond_reserved(run->job, bytes);
    if (!run->mem_grown_at || bytes > run->mem_grown_to + run->mem_grown_to / GROWTH_PART) {
        run->mem_grown_to = bytes;
        run->mem_grown_at = sched->now;
    }
    own(sched)->version++;
    run->settled |= sched->now - run->mem_grown_at >= SETTLING_MS;
    ledger_book(sched, &own(sched)->booked, run, +1);
}

/* Memory that is used outside jobs belongs to no partition, so it is shared out by their sizes. */
int64_t sched_outside_memory(const struct sched *sched, ssize_t node)
{
    int64_t total = machine_total(sched->machine, RESOURCE_MEM);
    if (node < 0 || !total)
        return sched->place->outside_mem;
    return (int64_t)((__int128)sched->place->outside_mem * sched->machine->nodes[node].mem / total);
}

void memory_book_outside(struct sched *sched)
{
    for (size_t node = 0; node < sched->machine->n_nodes; node++)
        own(sched)->booked.outside[node] =
            own(sched)->memory_is_full ? LEDGER_CLOSED : sched_outside_memory(sched, (ssize_t)node);
}

void memory_note_total(struct sched *sched, int64_t in_use, int64_t outside)
{
    int64_t total = machine_total(sched->machine, RESOURCE_MEM);
    own(sched)->outside_mem = MIN(outside, total);
    own(sched)->memory_is_full = in_use > total - total / FULL_PART;
    memory_book_outside(sched);
}

void memory_note_desktops(struct sched *sched, const int64_t *bytes)
{
    for (size_t i = 0; i < sched->machine->n_cards; i++)
        own(sched)->card_facts[i].desktop = bytes && sched->machine->cards[i].mem ? bytes[i] : 0;
}
