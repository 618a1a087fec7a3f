/* The events about bookings, and what follows when one begins or ends. */
#include "sched/core/core.h"
#include "sched/digest.h"
#include "sched/explain/partition_rules.h"

void bookings_update(struct sched *sched)
{
    if (!agenda_is_stale(sched))
        return;
    agenda_update(sched);
    queue_heed_bookings(sched);
    for (struct run *run = sched->place->runs; run; run = run->next) {
        struct room *room = room_of_run(run);
        if (room == run->room && room_exempts_until(room) == run->exempt_until)
            continue;
        run_charge(sched, run, -1);
        run_find_room(run);
        run_charge(sched, run, +1);
    }
}

/* A job of the booking's size, which stands for it while a place is sought. */
struct stand_in {
    struct sched *sched;
    struct group *joined, group;
    struct lane lane;
    struct book_request request;
};

static void stand_in_free(struct stand_in *it)
{
    group_leave(it->sched, it->joined);
}

/* A partition with rules is taken only by name, or if no other will do. */
static void stand_in_init(struct stand_in *it, struct sched *sched, const struct booking *booking)
{
    struct needs needs = booking->needs;
    size_t first, end;
    int64_t most = 0;
    for (partition_nodes(sched->machine, needs.partition, &first, &end); first < end; first++)
        most = MAX(most, sched->machine->nodes[first].cpu_milli);
    if (!needs.cpus_given && most)
        needs.cpu_milli = MIN(needs.cpu_milli, most);
    it->sched = sched;
    it->joined = group_join(sched, (struct group_traits){ .user = booking->made_by }, &needs);
    it->group = *it->joined;
    it->lane = partition_rules_lifted(it->joined->lane);
    if (needs.partition || !fit_anywhere(sched, &sched->place->idle, it->joined))
        it->group.lane = &it->lane;
    it->request =
        (struct book_request){ booking, &it->group, .old = room_find(sched, booking->name) };
}

static int check_size(const struct sched *sched, const struct group *group, struct error *err)
{
    bool fits = fit_anywhere(sched, &sched->place->idle, group);
    for (size_t i = 0; i < group->needs.n_uses; i++)
        fits &= machine_find_counted(sched->machine, group->needs.uses[i].name) >= 0;
    if (fits)
        return 0;
    struct error cause;
    int code = -refusal_explain(sched, group, &cause);
    const char *job = strstr(cause.text, "the job");
    return job ? error_set(err, code, "%.*sthe booking%s", (int)(job - cause.text), cause.text,
                           job + strlen("the job"))
               : error_set(err, code, "%s", cause.text);
}

static int check_part(const struct machine *machine, const struct drain *part, struct error *err)
{
    if ((part->kind == DRAIN_PARTITION && machine_find_node(machine, part->name) < 0) ||
        (part->kind == DRAIN_CARD && machine_find_card(machine, part->name) < 0))
        return error_set(err, ERANGE, "there is no %s '%s'; `tessel status` lists them",
                         drain_kind_name(part->kind), part->name);
    return 0;
}

static int refuse_clash(const struct sched *sched, const struct book_request *request,
                        struct error *err)
{
    int64_t at;
    const struct room *other = book_find_clash(sched, request, &at);
    assert(other);
    AUTO_FREE char *clause = booking_describe(other, at, sched->now);
    return error_set(err, EBUSY, "it clashes with %s; choose another time, or ask for less",
                     clause);
}

static int book(struct sched *sched, const struct booking *booking, struct error *err)
{
    if (booking->maintenance) {
        if (check_part(sched->machine, &booking->part, err) < 0)
            return error_result(err);
        room_put(sched, booking);
        return 0;
    }
    AUTO(stand_in_free) struct stand_in stand_in;
    stand_in_init(&stand_in, sched, booking);
    struct run place = { 0 };
    if (check_size(sched, &stand_in.group, err) < 0)
        return error_result(err);
    if (!book_choose(sched, &stand_in.request, &place))
        return refuse_clash(sched, &stand_in.request, err);
    room_move(sched, room_put(sched, booking), &place);
    free(place.holds);
    return 0;
}

int bookings_apply(struct sched *sched, const struct sched_event *event, struct error *err)
{
    if (event->kind == EVENT_REBOOK) { /* thousands may come in a row, so the next event updates */
        room_put(sched, event->booking);
        return 0;
    }
    if (event->kind == EVENT_BOOK && book(sched, event->booking, err) < 0)
        return error_result(err);
    if (event->kind == EVENT_UNBOOK) {
        struct room *room = room_find(sched, event->name);
        if (!room)
            return error_set(err, ENOENT, "there is no booking '%s'", event->name);
        room_remove(sched, room);
    }
    bookings_update(sched);
    return 0;
}

bool sched_find_clash(struct sched *sched, const struct booking *booking, struct booking_view *ret)
{
    if (booking->maintenance)
        return false;
    bookings_update(sched);
    AUTO(stand_in_free) struct stand_in stand_in;
    stand_in_init(&stand_in, sched, booking);
    int64_t at;
    const struct room *other = book_find_clash(sched, &stand_in.request, &at);
    if (other)
        *ret = booking_view_at(sched, other, at);
    return other != NULL;
}

static uint64_t digest_of_choice(const struct sched *sched, const struct room *room)
{
    const struct ledger *capacity = &sched->agenda->capacity;
    uint64_t digest = digest_add(sched->agenda->n_removed, room->period.from);
    for (size_t i = 0; i < capacity->size; i++)
        digest = digest_add(digest, capacity->nodes[i]);
    for (size_t i = 0; i < sched->machine->n_cards; i++)
        digest = digest_add(digest, room_shuns_card(sched, room, i));
    return digest;
}

static void mend(struct sched *sched, struct room *room)
{
    uint64_t digest = digest_of_choice(sched, room);
    if (digest == room->mended_for)
        return;
    AUTO(stand_in_free) struct stand_in stand_in;
    stand_in_init(&stand_in, sched, &room->booking);
    stand_in.request.mends = true;
    struct run place = { 0 };
    room->mended_for = digest;
    if (book_choose(sched, &stand_in.request, &place))
        room_move(sched, room, &place);
    free(place.holds);
}

/* The time limit that keeps the run out of others' bookings, and within its own unless it may go on
 * as an ordinary job; 0 if its own limit does. */
static int64_t find_cut(struct sched *sched, const struct run *run)
{
    int64_t start = run->started_at + run->interruption.paused_ms;
    const struct step *step =
        agenda_obstacle(sched, run, end_of_job(sched, run->job->group, start), 0);
    int64_t cut_ms = step ? MAX(limit_before(sched, step) + sched->now - start, 1) : 0;
    if (run_deadline_with(run, cut_ms ?: run->job->group->needs.time_ms) > run->exempt_until &&
        (run->exempt_until || run->cut_ms) && !queue_owners_allow_run(sched, run))
        return MAX(run->cut_ms, run->exempt_until - start);
    return cut_ms;
}

static void set_cut(struct sched *sched, struct run *run, int64_t cut_ms)
{
    run_charge(sched, run, -1);
    run->cut_ms = cut_ms;
    run_charge(sched, run, +1);
    job_announce_limit(sched, run->job);
    job_announce(sched, run->job, run->job->state);
}

void bookings_cut_limit(struct sched *sched, struct run *run)
{
    int64_t cut_ms = find_cut(sched, run);
    if (cut_ms)
        set_cut(sched, run, cut_ms);
}

/* What was in a run's way may have been cancelled or moved, or its owner's other jobs ended. */
static void lengthen_cuts(struct sched *sched)
{
    for (struct run *run = sched->place->n_cut ? sched->place->runs : NULL; run; run = run->next) {
        if (!run->cut_ms || run->paused || run_is_leaving(run) || run_deadline(run) <= sched->now)
            continue;
        int64_t cut_ms = find_cut(sched, run), limit_ms = cut_ms ?: run->job->group->needs.time_ms;
        if ((cut_ms && cut_ms <= run->cut_ms) || reserve_delayed_by(sched, run, limit_ms))
            continue;
        reserve_note_limit(sched, run, limit_ms);
        set_cut(sched, run, cut_ms);
    }
}

void bookings_mend(struct sched *sched)
{
    if (sched->agenda->to_mend) {
        MAP_FOREACH(struct room, room, &sched->agenda->rooms)
            if (room->period.from != NEVER && room_is_short(sched, room))
                mend(sched, room);
        bookings_update(sched);
        sched->agenda->to_mend = false;
    }
    lengthen_cuts(sched);
}
