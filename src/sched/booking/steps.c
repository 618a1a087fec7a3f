/* The steps, and what they allow a job that starts now. */
#include "sched/booking/agenda.h"

static int compare_edges(const void *left, const void *right)
{
    const struct edge *a = left, *b = right;
    return (a->at > b->at) - (a->at < b->at);
}

static void list_edges(struct agenda *agenda)
{
    agenda->n_edges = 0;
    MAP_FOREACH(struct room, room, &agenda->rooms) {
        for (size_t i = 0; i < room->booking.n_periods; i++) {
            struct period it = room->booking.periods[i];
            APPEND(agenda->edges, agenda->n_edges) = (struct edge){ it.from, it.from, +1, room };
            if (it.until != NEVER)
                APPEND(agenda->edges, agenda->n_edges) =
                    (struct edge){ it.until, it.from, -1, room };
        }
    }
    if (agenda->n_edges)
        qsort(agenda->edges, agenda->n_edges, sizeof *agenda->edges, compare_edges);
    agenda->changed = false;
}

void agenda_drop_steps(struct sched *sched)
{
    struct agenda *agenda = sched->agenda;
    while (agenda->n_steps) {
        struct step *step = &agenda->steps[--agenda->n_steps];
        ledger_free(&step->kept);
        ledger_free(&step->coming);
        ledger_free(&step->load);
        ledger_free(&step->ceiling);
    }
    free(TAKE(agenda->steps));
}

static bool exceeds(const struct ledger *ledger, const struct ledger *other)
{
    for (size_t i = 0; i < ledger->size; i++)
        if (ledger->nodes[i] > other->nodes[i])
            return true;
    return false;
}

static void add_step_if_higher(struct sched *sched, int64_t at, const struct ledger *all,
                               const struct ledger *coming)
{
    struct agenda *agenda = sched->agenda;
    const struct step *last = agenda->n_steps ? &agenda->steps[agenda->n_steps - 1] : NULL;
    const struct ledger *kept = last ? &last->kept : &sched->place->idle;
    const struct ledger *came = last ? &last->coming : &sched->place->idle;
    if (!exceeds(all, kept) && !exceeds(coming, came))
        return;
    struct step step = { .at = at };
    ledger_copy(sched, &step.kept, kept);
    ledger_raise_to(&step.kept, all);
    ledger_copy(sched, &step.coming, came);
    ledger_raise_to(&step.coming, coming);
    ledger_init(&step.load, sched->machine);
    ledger_init(&step.ceiling, sched->machine);
    APPEND(agenda->steps, agenda->n_steps) = step;
}

static void list_steps(struct sched *sched)
{
    struct agenda *agenda = sched->agenda;
    AUTO(ledger_free) struct ledger coming;
    ledger_init(&coming, sched->machine);
    agenda_drop_steps(sched);
    struct sweep sweep = sweep_begin(sched);
    for (size_t seen = 0; sweep_next(&sweep);) {
        for (; seen < sweep.next; seen++)
            if (agenda->edges[seen].from > sched->now)
                ledger_add(&coming, &agenda->edges[seen].room->amounts, agenda->edges[seen].sign);
        bool present = sweep.span.from == sched->now;
        if (present)
            agenda->next_edge = sweep.span.until;
        add_step_if_higher(sched, present ? INT64_MIN : sweep.span.from, &sweep.level, &coming);
    }
    ledger_free(&sweep.level);
}

void agenda_update(struct sched *sched)
{
    struct agenda *agenda = sched->agenda;
    if (agenda->changed)
        list_edges(agenda);
    agenda->n_active = 0;
    MAP_FOREACH(struct room, room, &agenda->rooms) {
        const struct period *period = booking_period_at(&room->booking, sched->now);
        room->period = period ? *period : (struct period){ NEVER, NEVER };
        room->active = room->period.from <= sched->now;
        if (room->active)
            APPEND(agenda->active, agenda->n_active) = room;
    }
    list_steps(sched);
    agenda->since = agenda->n_edges ? sched->now : INT64_MIN;
    agenda->to_mend = agenda->n_edges > 0;
    agenda->version++;
}

size_t agenda_steps_before(const struct sched *sched, int64_t end)
{
    size_t low = 0, high = sched->agenda->n_steps;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (sched->agenda->steps[middle].at < end)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int64_t agenda_end_of_run(const struct sched *sched, const struct run *run)
{
    if (run->claim)
        return end_of_job(sched, run->job->group, sched->now);
    int64_t deadline = run_is_leaving(run) ? MIN(run_deadline(run), sched->now) : run_deadline(run);
    return deadline == NEVER ? NEVER : deadline + sched->settings.grace_ms;
}

/* What a run leaves goes back to its booking, for as long as that lasts. */
static int64_t counted_until(const struct sched *sched, const struct run *run)
{
    return MAX(agenda_end_of_run(sched, run), run->room ? run->room->period.until : INT64_MIN + 1);
}

/* The load of the last step before that time, which is then summed into the earlier ones. */
static struct ledger *load_before(const struct sched *sched, int64_t end)
{
    size_t count = agenda_steps_before(sched, end);
    return count ? &sched->agenda->steps[count - 1].load : NULL;
}

static void weigh_runs(const struct sched *sched, const struct run *list, bool later)
{
    for (const struct run *run = list; run; run = run->next) {
        if (later && run_is_leaving(run))
            continue;
        struct ledger *load = load_before(sched, counted_until(sched, run));
        if (load)
            ledger_book(sched, load, run, +1);
        if (run->room)
            ledger_book(sched, &run->room->used, run, +1);
    }
}

void agenda_weigh(const struct sched *sched, bool later)
{
    struct agenda *agenda = sched->agenda;
    const struct weighing *last = &agenda->weighed;
    if (last->now == sched->now && last->runs_version == sched->place->version &&
        last->version == agenda->version && last->later == later)
        return;
    agenda->weighed =
        (struct weighing){ sched->now, sched->place->version, agenda->version, later };

    ledger_assign(&agenda->inside, &sched->place->idle);
    for (size_t i = 0; i < agenda->n_steps; i++)
        ledger_assign(&agenda->steps[i].load, &sched->place->idle);
    for (size_t i = 0; i < agenda->n_active; i++)
        ledger_assign(&agenda->active[i]->used, &sched->place->idle);
    weigh_runs(sched, sched->place->runs, later);
    weigh_runs(sched, sched->place->claims, later);
    for (size_t i = 0; i < agenda->n_active; i++) {
        const struct room *room = agenda->active[i];
        struct ledger *load = load_before(sched, room->period.until);
        for (size_t at = 0; load && at < load->size; at++) {
            load->nodes[at] += MAX(0, room->amounts.nodes[at] - room->used.nodes[at]);
            agenda->inside.nodes[at] += MIN(room->amounts.nodes[at], room->used.nodes[at]);
        }
    }
    for (size_t i = agenda->n_steps; i-- > 1;)
        ledger_add(&agenda->steps[i - 1].load, &agenda->steps[i].load, +1);
    for (struct step *it = agenda->steps; it != agenda->steps + agenda->n_steps; it++) {
        ledger_add(&it->load, &it->coming, +1);
        ledger_assign(&it->ceiling, &it->load);
        if (it != agenda->steps)
            ledger_raise_to(&it->ceiling, &it[-1].ceiling);
    }
}

void agenda_forget_weights(const struct sched *sched)
{
    sched->agenda->weighed.version = 0;
}

void agenda_raise(const struct sched *sched, struct ledger *ledger, int64_t end)
{
    size_t count = agenda_steps_before(sched, end);
    if (!count)
        return;
    agenda_weigh(sched, false);
    ledger_raise_to(ledger, &sched->agenda->steps[count - 1].ceiling);
}

static const struct ledger *kept_before(const struct sched *sched, int64_t end)
{
    size_t count = agenda_steps_before(sched, end);
    return count ? &sched->agenda->steps[count - 1].kept : &sched->place->idle;
}

void agenda_add_room(const struct sched *sched, struct ledger *ledger, int64_t amounts_end,
                     int64_t cards_end, int sign)
{
    if (!sched->agenda->n_steps)
        return;
    agenda_weigh(sched, false);
    const struct ledger *amounts = kept_before(sched, amounts_end);
    const struct ledger *cards = kept_before(sched, cards_end);
    for (size_t i = 0; i < ledger->size; i++) {
        const struct ledger *kept = ledger->nodes + i < ledger->cards ? amounts : cards;
        ledger->nodes[i] += sign * MAX(0, kept->nodes[i] - sched->agenda->inside.nodes[i]);
    }
}

bool agenda_keeps_card(const struct sched *sched, size_t card, int64_t end)
{
    return kept_before(sched, end)->cards[card] > 0;
}

/* Within its booking's period, only maintenance is in a run's way. */
static bool is_in_the_way(const struct sched *sched, const struct run *run,
                          const struct ledger *taken, bool counted, const struct step *step)
{
    bool inside = run->room && step->at < run->room->period.until;
    for (size_t i = 0; i < taken->size; i++)
        if (taken->nodes[i] && step->kept.nodes[i] >= (inside ? UNDER_MAINTENANCE : 1) &&
            step->load.nodes[i] + (counted ? 0 : taken->nodes[i]) >
                sched->agenda->capacity.nodes[i])
            return true;
    return false;
}

const struct step *agenda_obstacle(const struct sched *sched, const struct run *run, int64_t end,
                                   int flags)
{
    size_t count = agenda_steps_before(sched, end);
    if (!count)
        return NULL;
    agenda_weigh(sched, flags & LEAVERS_ARE_GONE);
    AUTO(ledger_free) struct ledger taken;
    ledger_init(&taken, sched->machine);
    if (flags & RUN_RESUMES)
        ledger_book_cpus(&taken, run, +1);
    else
        ledger_book(sched, &taken, run, +1);
    int64_t until = flags & (RUN_IS_NEW | RUN_RESUMES) ? INT64_MIN : counted_until(sched, run);
    for (const struct step *it = sched->agenda->steps; it != sched->agenda->steps + count; it++)
        if (is_in_the_way(sched, run, &taken, it->at < until, it))
            return it;
    return NULL;
}

const struct step *agenda_barrier(const struct sched *sched, const struct group *group)
{
    size_t low = 0, high = sched->agenda->n_steps;
    if (!high)
        return NULL;
    AUTO(ledger_free) struct ledger ledger;
    ledger_init(&ledger, sched->machine);
    for (size_t middle = high - 1; low < high; middle = (low + high) / 2) {
        ledger_assign(&ledger, &sched->place->drained);
        ledger_raise_to(&ledger, &sched->agenda->steps[middle].kept);
        if (fit_anywhere(sched, &ledger, group))
            low = middle + 1;
        else
            high = middle;
    }
    return low < sched->agenda->n_steps ? &sched->agenda->steps[low] : NULL;
}
