/* The lists of runs and claims, and the ledgers that follow from them. */
#include <utlist.h>

#include "sched/place/private.h"

struct place_state *place_new(void)
{
    return xcalloc(1, sizeof(struct place_state));
}

void place_free(struct sched *sched)
{
    assert(!own(sched)->runs && !own(sched)->claims && !own(sched)->n_leaving &&
           !own(sched)->n_paused && !own(sched)->n_exclusive);
    shapes_forget(sched);
    free(own(sched));
}

void place_bind(struct sched *sched)
{
    struct place_state *place = own(sched);
    place->card_facts = place_card_facts(sched->machine);
    ledger_init(&place->idle, sched->machine);
    ledger_init(&place->drained, sched->machine);
    for (size_t i = 0; i < sched->drains.count; i++)
        ledger_drain(sched, &place->drained, &sched->drains.items[i]);
    ledger_copy(sched, &place->booked, &place->drained);
    memory_book_outside(sched);
}

void place_unbind(struct sched *sched)
{
    struct place_state *place = own(sched);
    price_unbind(sched);
    filter_forget_all(sched);
    ledger_free(&place->idle);
    ledger_free(&place->drained);
    ledger_free(&place->booked);
    free(place->card_facts);
}

/* An order that a restart brings back, so that ties fall the same way after it. */
static bool comes_after(const struct run *a, const struct run *b)
{
    return a->claim || a->started_at == b->started_at ? a->job->id > b->job->id
                                                      : a->started_at > b->started_at;
}

struct run *run_open(struct sched *sched, struct run initial)
{
    struct run *run = xmemdup(&initial, sizeof initial);
    struct run **list = run->claim ? &own(sched)->claims : &own(sched)->runs;
    struct run *before = *list ? (*list)->prev : NULL;
    while (before && comes_after(before, run))
        before = before == *list ? NULL : before->prev;
    DL_APPEND_ELEM(*list, before, run);
    own(sched)->version++;
    return run;
}

void run_free(struct sched *sched, struct run *run)
{
    struct run **list = run->claim ? &own(sched)->claims : &own(sched)->runs;
    DL_DELETE(*list, run);
    own(sched)->version++;
    grant_free(&run->grant);
    free(run->holds);
    free(run);
}

void run_book(struct sched *sched, const struct run *run, int sign)
{
    assert(!run->claim && (sign == +1 || sign == -1));
    struct place_state *place = own(sched);
    ledger_book(sched, &place->booked, run, sign);
    place->prices.changes++;
    place->version++;
    place->n_cut += run->cut_ms ? (size_t)sign : 0;
    place->n_leaving += run_is_leaving(run) ? (size_t)sign : 0;
    place->n_paused += run_awaits_resume(run) ? (size_t)sign : 0;
    place->n_exclusive += run->grant.exclusive ? (size_t)sign : 0;
    place->cores_changed |= run->grant.exclusive;
}

void run_restore_grant(struct sched *sched, struct run *run, const struct grant *grant)
{
    grant_copy(&run->grant, grant);
    run_locate(sched, run);
    /* An exclusive job may have ended, with no pass since to move this one onto its cores. */
    own(sched)->cores_changed |= !run->claim;
}

void run_rebind(struct sched *sched, struct run *run)
{
    run_locate(sched, run);
    if (!run->claim)
        ledger_book(sched, &own(sched)->booked, run, +1);
}

int64_t run_deadline_with(const struct run *run, int64_t limit_ms)
{
    return limit_ms ? run->started_at + run->interruption.paused_ms + limit_ms : NEVER;
}

int64_t run_deadline(const struct run *run)
{
    return run->paused ? NEVER : run_deadline_with(run, run_limit(run));
}

void ledger_apply_claims(const struct sched *sched, struct ledger *ledger)
{
    for (const struct run *run = sched->place->n_leaving ? sched->place->runs : NULL; run;
         run = run->next)
        if (run_is_leaving(run))
            ledger_book(sched, ledger, run, -1);
    for (const struct run *claim = sched->place->claims; claim; claim = claim->next)
        ledger_book(sched, ledger, claim, +1);
}

void ledger_after_claims(const struct sched *sched, struct ledger *ret)
{
    ledger_copy(sched, ret, &sched->place->booked);
    ledger_apply_claims(sched, ret);
}
