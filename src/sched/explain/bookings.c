/* What bookings mean for a job in words, and the answers that sched.h offers about them. */
#include <inttypes.h>

#include "base/text/utf8.h"
#include "sched/explain/explain.h"

enum { OVERRUNNERS_NAMED = 8, REASON_SHOWN_BYTES = 120 };

struct booking_view booking_view_at(const struct sched *sched, const struct room *room, int64_t at)
{
    const struct period *period = booking_period_at(&room->booking, at);
    return (struct booking_view){ .booking = &room->booking,
                                  .period = period ? *period : (struct period){ NEVER, NEVER },
                                  .node = room->node,
                                  .cards = room->holds,
                                  .n_cards = room->n_holds,
                                  .is_short = room_is_short(sched, room) };
}

bool sched_booking(const struct sched *sched, const char *name, struct booking_view *ret)
{
    const struct room *room = room_find(sched, name);
    if (room)
        *ret = booking_view_at(sched, room, sched->now);
    return room != NULL;
}

void sched_each_booking(const struct sched *sched, sched_booking_fn *visit, void *context)
{
    MAP_FOREACH(struct room, room, &sched->agenda->rooms) {
        struct booking_view view = booking_view_at(sched, room, sched->now);
        if (view.period.from != NEVER)
            visit(context, &view);
    }
}

/* The first time from now on at which both are in force, or NEVER. */
static int64_t first_overlap(const struct sched *sched, const struct booking *a,
                             const struct booking *b)
{
    for (int64_t at = sched->now;;) {
        const struct period *ours = booking_period_at(a, at), *theirs = booking_period_at(b, at);
        if (!ours || !theirs)
            return NEVER;
        if (MAX(ours->from, theirs->from) <= at)
            return at;
        at = MAX(ours->from, theirs->from);
    }
}

void sched_each_hit(const struct sched *sched, const char *name, sched_booking_fn *visit,
                    void *context)
{
    const struct room *own = room_find(sched, name);
    MAP_FOREACH(struct room, room, &sched->agenda->rooms) {
        if (!own || room->booking.maintenance == own->booking.maintenance ||
            !ledgers_meet(&room->amounts, &own->amounts))
            continue;
        int64_t at = first_overlap(sched, &own->booking, &room->booking);
        struct booking_view view = booking_view_at(sched, room, at);
        if (at != NEVER)
            visit(context, &view);
    }
}

static bool may_overrun(const struct sched *sched, const struct run *run, const struct room *room,
                        int64_t at)
{
    bool covered = run->room && run->room->period.until > at && !room->booking.maintenance;
    return !covered && (at <= sched->now || agenda_end_of_run(sched, run) > at);
}

static void each_overrunner(const struct sched *sched, const struct room *room,
                            sched_visit_fn *visit, void *context)
{
    const struct period *period = booking_period_at(&room->booking, sched->now);
    if (!period)
        return;
    int64_t at = MAX(period->from, sched->now);
    AUTO(ledger_free) struct ledger lacking, taken;
    ledger_copy(sched, &lacking, &room->amounts);
    ledger_init(&taken, sched->machine);
    MAP_FOREACH(struct room, other, &sched->agenda->rooms)
        if (other != room && !other->booking.maintenance &&
            (period = booking_period_at(&other->booking, at)) && period->from <= at)
            ledger_add(&lacking, &other->amounts, +1);
    for (const struct run *run = sched->place->runs; run; run = run->next)
        if (may_overrun(sched, run, room, at))
            ledger_book(sched, &lacking, run, +1);
    for (size_t i = 0; i < lacking.size; i++)
        lacking.nodes[i] =
            room->amounts.nodes[i] && lacking.nodes[i] > sched->agenda->capacity.nodes[i];
    for (const struct run *run = sched->place->runs; run; run = run->next) {
        ledger_assign(&taken, &sched->place->idle);
        ledger_book(sched, &taken, run, +1);
        if (run->paused && room->booking.maintenance)
            ledger_book_cpus(&taken, run, +1);
        if (may_overrun(sched, run, room, at) && ledgers_meet(&taken, &lacking))
            visit(context, run->job->id, &run->job->group->needs, run_deadline(run));
    }
}

void sched_each_overrunner(const struct sched *sched, const char *name, sched_visit_fn *visit,
                           void *context)
{
    const struct room *room = room_find(sched, name);
    if (room)
        each_overrunner(sched, room, visit, context);
}

int64_t sched_card_kept_for(const struct sched *sched, size_t card)
{
    for (const struct run *claim = sched->place->claims; claim; claim = claim->next)
        for (size_t i = 0; i < claim->n_holds; i++)
            if (claim->holds[i].card == card)
                return claim->job->id;
    for (size_t i = 0; i < sched->calendar->n_reservations; i++) {
        const struct reservation *it = &sched->calendar->reservations[i];
        if (it->future.cards[card] > sched->place->booked.cards[card])
            return it->id;
    }
    return 0;
}

int64_t sched_time_limit(const struct sched *sched, int64_t id)
{
    const struct job *job = jobs_find(sched, id);
    return job && job->run ? run_limit(job->run) : 0;
}

bool sched_may_be_cut(const struct sched *sched, int64_t id)
{
    const struct job *job = jobs_find(sched, id);
    return job && job->group->room && (!job->run || job->run->cut_ms || job->run->requeueing) &&
           inside_may_be_cut(sched, job->group);
}

char *booking_describe(const struct room *room, int64_t at, int64_t now)
{
    const struct booking *booking = &room->booking;
    struct period period = *booking_period_at(booking, MAX(at, now));
    struct strbuf text = { 0 };
    if (!booking->maintenance)
        strbuf_printf(&text, "the %sbooking %s",
                      booking->repeat == REPEAT_DAILY    ? "daily "
                      : booking->repeat == REPEAT_WEEKLY ? "weekly "
                                                         : "",
                      booking->name);
    else
        strbuf_printf(&text, "maintenance%s%s", booking->maker ? " by " : "", booking->maker ?: "");
    if (booking->reason)
        strbuf_printf(
            &text, " (%.*s)",
            (int)utf8_cut(booking->reason, MIN(strlen(booking->reason), REASON_SHOWN_BYTES)),
            booking->reason);
    if (period.from > now)
        strbuf_printf(&text, ", which begins in %s and lasts %s%s",
                      span_until(period.from, now).text, period.until == NEVER ? "until " : "",
                      period.until == NEVER ? "further notice"
                                            : format_span(period.until - period.from).text);
    else if (period.until != NEVER)
        strbuf_printf(&text, ", which ends in %s", span_until(period.until, now).text);
    else
        strbuf_puts(&text, ", which lasts until further notice");
    return strbuf_take(&text);
}

char *booking_describe_step(const struct sched *sched, const struct group *group,
                            const struct step *step, int64_t now)
{
    const struct room *own =
        group->room && group->room->period.until > step->at ? group->room : NULL;
    const struct room *room = agenda_culprit(sched, group, step->at, own, false);
    const struct period *period =
        room ? booking_period_at(&room->booking, MAX(step->at, now)) : NULL;
    return period ? booking_describe(room, step->at, now) : xstrdup("a booking");
}

/* Rounded down to what is shown, so that it holds when typed. */
static struct short_text format_limit(int64_t ms)
{
    int64_t unit = ms >= DAY_MS ? HOUR_MS : ms >= HOUR_MS ? MINUTE_MS : SECOND_MS;
    return format_span(ms - ms % unit);
}

static void add_limit(const struct sched *sched, const struct step *step, int64_t now,
                      const char *outcome, struct reason *ret)
{
    int64_t limit_ms = limit_before(sched, step) - (now - sched->now);
    if (limit_ms >= SECOND_MS)
        reason_add(ret, "With a time limit under %s it could %s", format_limit(limit_ms).text,
                   outcome);
}

static void say_booked(const struct sched *sched, const struct group *group,
                       const struct step *step, int64_t now, struct reason *ret)
{
    AUTO_FREE char *clause = booking_describe_step(sched, group, step, now);
    reason_set(ret, REASON_BOOKED, "%s %s",
               step->at <= now        ? "waits for room that is kept for"
               : group->needs.time_ms ? "waits because its time limit would overlap"
                                      : "waits because it has no time limit, and so would overlap",
               clause);
    add_limit(sched, step, now, "go first", ret);
}

void booking_explain_shut_out(const struct sched *sched, const struct group *group, int64_t now,
                              struct reason *ret)
{
    say_booked(sched, group, agenda_barrier(sched, group), now, ret);
    struct opening opening = agenda_opening(sched, group);
    if (opening.at != NEVER) {
        ret->estimated_start = opening.at;
        reason_add(ret, "As it is, it can start in %s at the earliest",
                   span_until(opening.at, now).text);
    } else if (opening.longest_ms >= SECOND_MS) {
        reason_add(ret,
                   "As it is, it can never run: the longest limit that fits between bookings "
                   "is %s",
                   format_limit(opening.longest_ms).text);
    }
}

bool booking_explain_wait(const struct sched *sched, const struct group *group, int64_t now,
                          bool brief, struct reason *ret)
{
    size_t count = agenda_steps_before(sched, end_of_job(sched, group, sched->now));
    if (!count)
        return false;
    AUTO(ledger_free) struct ledger ledger;
    ledger_copy(sched, &ledger, &sched->place->booked);
    ledger.caps = quota_caps(sched, group->lane, TIER_BORROWING);
    agenda_weigh(sched, false);
    for (const struct step *it = sched->agenda->steps; it != sched->agenda->steps + count; it++) {
        ledger_raise_to(&ledger, &it->load);
        if (fit_anywhere(sched, &ledger, group))
            continue;
        ret->code = REASON_BOOKED;
        if (!brief)
            say_booked(sched, group, it, now, ret);
        return true;
    }
    return false;
}

struct names {
    struct strbuf ids;
    int64_t count;
};

static void name_job(void *context, int64_t id, const struct needs *needs, int64_t since)
{
    (void)needs, (void)since;
    struct names *names = context;
    if (++names->count <= OVERRUNNERS_NAMED)
        strbuf_printf(&names->ids, "%s%" PRId64, names->count > 1 ? ", " : "", id);
}

static void explain_full(const struct sched *sched, const struct room *room, struct reason *ret)
{
    struct names names = { 0 };
    each_overrunner(sched, room, name_job, &names);
    reason_set(ret, REASON_IN_BOOKING, "waits for room in its booking %s%s", room->booking.name,
               names.count ? "" : ", which has too little free");
    if (names.count)
        reason_add(ret, "Job%s %s%s started before it, and still hold%s some of that room",
                   plural(names.count), names.ids.data,
                   names.count > OVERRUNNERS_NAMED ? " and more" : "", names.count > 1 ? "" : "s");
    strbuf_free(&names.ids);
}

static void explain_limits(const struct sched *sched, const struct group *group, int64_t now,
                           struct reason *ret)
{
    if (!limit_allows(sched, group))
        limit_explain(sched, group, ret);
    else
        quota_explain_wait(sched, group, ret);
    int64_t left_ms = room_exempts_until(group->room) - now;
    if (left_ms >= SECOND_MS)
        reason_add(ret, "With a time limit under %s it would end within its booking, and not count",
                   format_limit(left_ms).text);
}

void booking_explain_inside(const struct sched *sched, const struct group *group, int64_t now,
                            bool brief, struct reason *ret)
{
    const struct room *room = group->room;
    const struct step *obstacle = NULL;
    if (room->active && inside_allows(sched, group, NULL, &obstacle)) {
        reason_set(ret, REASON_STARTING, "has room in its booking, and is about to start");
        return;
    }
    if (room->active && !inside_keeps_limits(sched, group)) {
        explain_limits(sched, group, now, ret);
        return;
    }
    ret->code = obstacle ? REASON_BOOKED : REASON_IN_BOOKING;
    if (brief)
        return;
    if (obstacle) {
        say_booked(sched, group, obstacle, now, ret);
    } else if (room->active) {
        explain_full(sched, room, ret);
    } else {
        reason_set(ret, REASON_IN_BOOKING, "waits for its booking %s, which %sbegins in %s",
                   room->booking.name, room->booking.repeat ? "next " : "",
                   span_until(room->period.from, now).text);
        ret->estimated_start = room->period.from;
    }
    if (room_is_short(sched, room))
        reason_add(ret, "The booking is short: some of its room is drained or gone");
}

void booking_explain_cut(const struct sched *sched, const struct run *run, int64_t now,
                         struct reason *ret)
{
    const struct group *group = run->job->group;
    if (run_deadline(run) == run->exempt_until) {
        reason_set(ret, REASON_IN_BOOKING,
                   "runs with its time limit cut to %s, to end with its booking: the limits of its "
                   "owner or project leave it no room after that",
                   format_span(run->cut_ms).text);
        return;
    }
    const struct step *step = agenda_obstacle(sched, run, NEVER, 0);
    AUTO_FREE char *clause = step ? booking_describe_step(sched, group, step, now) : NULL;
    reason_set(ret, REASON_IN_BOOKING, "runs with its time limit cut to %s, to end before %s",
               format_span(run->cut_ms).text, clause ?: "its room is needed");
}

int booking_refuse(const struct sched *sched, const struct group *group, struct error *err)
{
    const struct room *room = group->room;
    AUTO_STRBUF struct strbuf asked = { 0 };
    AUTO_STRBUF struct strbuf kept = { 0 };
    needs_describe(&group->needs, &asked);
    needs_describe(&room->booking.needs, &kept);
    const char *node = room->node >= 0 ? sched->machine->nodes[room->node].name : NULL;
    return error_set(err, ERANGE,
                     "the job needs %s, but the booking %s has %s%s%s%s; ask for less, or leave "
                     "out --booking",
                     asked.data, room->booking.name, kept.data, node ? " in " : "", node ?: "",
                     room_is_short(sched, room) ? ", of which some is gone" : "");
}
