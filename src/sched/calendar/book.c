/* Chooses a booking's node and cards, beside the others and clear of running jobs. */
#include "sched/calendar/calendar.h"

/* Raises `peak` to the most that others have booked in the booking's periods. With `clash_at`, it
 * stops at the first time that leaves the group no room, and says when that is. */
static void find_peak(const struct sched *sched, const struct book_request *request,
                      bool skips_maintenance, struct ledger *peak, int64_t *clash_at)
{
    struct sweep sweep = sweep_begin(sched);
    sweep.skipped = request->old;
    sweep.skips_maintenance = skips_maintenance;
    for (const struct period *period;
         sweep_next(&sweep) && (period = booking_period_at(request->booking, sweep.span.from));) {
        if (period->from >= sweep.span.until)
            continue;
        ledger_raise_to(peak, &sweep.level);
        if (clash_at && !fit_anywhere(sched, peak, request->group)) {
            *clash_at = MAX(period->from, sweep.span.from);
            break;
        }
    }
    ledger_free(&sweep.level);
}

/* Lower is better, member by member. */
struct offer {
    bool shunned, is_new;
    int64_t busy_until; /* by the limits of jobs that may overrun the booking; else 0 */
    bool unbooked;      /* at any time: keeping to the same cards leaves others to long jobs */
    double price;
    size_t card;
};

static int compare_offers(const void *left, const void *right)
{
    const struct offer *a = left, *b = right;
    if (a->shunned != b->shunned)
        return a->shunned - b->shunned;
    if (a->is_new != b->is_new)
        return a->is_new - b->is_new;
    if (a->busy_until != b->busy_until)
        return a->busy_until < b->busy_until ? -1 : 1;
    if (a->unbooked != b->unbooked)
        return a->unbooked - b->unbooked;
    return a->price != b->price ? (a->price < b->price ? -1 : 1) : a->card < b->card ? -1 : 1;
}

/* Lists the cards, best first. Adds to `busy` the runs that may overrun the booking. */
static struct offer *list_offers(const struct sched *sched, const struct book_request *request,
                                 struct ledger *busy)
{
    const struct period *first = booking_period_at(request->booking, sched->now);
    int64_t from = first ? MAX(first->from, sched->now) : NEVER;
    size_t count = sched->machine->n_cards;
    struct offer *offers = xcalloc(count, sizeof *offers);
    for (size_t i = 0; i < count; i++)
        offers[i] = (struct offer){ .shunned = room_shuns_card(sched, request->old, i),
                                    .is_new = !request->old || !request->old->amounts.cards[i],
                                    .unbooked = !agenda_keeps_card(sched, i, NEVER),
                                    .price = sched->place->card_facts[i].price,
                                    .card = i };
    for (const struct run *run = sched->place->runs; run; run = run->next) {
        int64_t end = agenda_end_of_run(sched, run);
        if (end <= from || (run->room && run->room == request->old))
            continue;
        ledger_book(sched, busy, run, +1);
        for (const struct card_hold *it = run->holds; it != run->holds + run->n_holds; it++)
            offers[it->card].busy_until = MAX(offers[it->card].busy_until, end);
    }
    qsort(offers, count, sizeof *offers, compare_offers);
    return offers;
}

/* Lets in one card after another until the group fits. */
static bool choose_beside(const struct sched *sched, const struct book_request *request,
                          const struct ledger *peak, struct run *ret)
{
    const struct group *group = request->group;
    size_t n_cards = sched->machine->n_cards;
    AUTO(ledger_free) struct ledger ledger, busy;
    ledger_copy(sched, &ledger, peak);
    ledger_copy(sched, &busy, peak);
    ledger_raise_to(&busy, &sched->place->drained);
    AUTO_FREE struct offer *offers = list_offers(sched, request, &busy);
    for (size_t i = 0; i < n_cards; i++)
        ledger_close_card(&ledger, i);
    for (size_t i = 0; !fit_anywhere(sched, &ledger, group); i++) {
        if (i == n_cards || (request->mends && offers[i].shunned))
            return false;
        ledger.cards[offers[i].card] = peak->cards[offers[i].card];
    }
    memcpy(busy.cards, ledger.cards, n_cards * sizeof *busy.cards);
    place_run(sched, fit_anywhere(sched, &busy, group) ? &busy : &ledger, group, ret);
    return true;
}

/* Maintenance takes one time of a repeating booking, and that is no reason to refuse the rest. */
static bool may_ignore_maintenance(const struct book_request *request)
{
    return request->mends || request->booking->repeat != REPEAT_NEVER;
}

bool book_choose(const struct sched *sched, const struct book_request *request, struct run *ret)
{
    for (int skips = 0; skips <= may_ignore_maintenance(request); skips++) {
        AUTO(ledger_free) struct ledger peak;
        ledger_init(&peak, sched->machine);
        find_peak(sched, request, skips, &peak, NULL);
        if (choose_beside(sched, request, &peak, ret))
            return true;
    }
    return false;
}

const struct room *book_find_clash(const struct sched *sched, const struct book_request *request,
                                   int64_t *ret_at)
{
    bool skips = may_ignore_maintenance(request);
    AUTO(ledger_free) struct ledger peak;
    ledger_init(&peak, sched->machine);
    *ret_at = NEVER;
    find_peak(sched, request, skips, &peak, ret_at);
    return *ret_at == NEVER ? NULL
                            : agenda_culprit(sched, request->group, *ret_at, request->old, skips);
}
