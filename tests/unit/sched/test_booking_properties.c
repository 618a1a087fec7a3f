/* Random bookings, jobs and restarts, checked by a naive calendar that adds everything up anew for
 * each moment. TESSEL_SEED picks another run. */
#include "unit.h"

#include "base/random.h"
#include "lab.h"

enum { WORLDS = ROUNDS(36), EVENTS_IN_A_WORLD = 500, SLOTS = 20, NAMES = 6, PERIODS = 4 };
enum { NODES = 2, CARDS_EACH = 3, CPUS_EACH = 8, MEM_EACH = 16, QUARTERS = 4 };
/* Amounts are whole CPUs, GiB, quarters of a card, and licences. */
enum { CPU = 0, MEM = NODES, CARD = 2 * NODES, LICENCE = CARD + NODES * CARDS_EACH, ENTRIES };
enum { LICENCES = 3, CLOSED = 1000, JOBS_OF_A_USER = 3 /* in a world with projects */ };
#define GRACE_MS (30 * SECOND_MS)

static char *const names[NAMES] = { "a", "b", "c", "d", "e", "f" };
static char *const node_names[NODES] = { "left", "right" };
static struct counted licence = { "licence", 1 };

struct amounts {
    int64_t of[ENTRIES];
};

struct entry {
    struct booking booking; /* with no name while it is free */
    struct period periods[PERIODS];
    struct amounts room;
    int64_t changed_at;
};

struct slot {
    struct sched_job told; /* its id is 0 while the slot is free */
    struct needs needs;
    struct grant grant;
    bool claims, extended; /* the latter by an administrator */
    int64_t limit_ms, ends_after_ms, promised_at;
};

struct world {
    uint64_t random;
    bool projects, reserves;
    struct sched *sched;
    struct slot slots[SLOTS];
    struct entry entries[NAMES];
    json_t *memos;
    char *drained; /* a card's UUID, or NULL */
    int64_t now, wake_at, last_id;
};

static struct {
    int64_t starts, inside, cuts, clashes, resumes, promises, restarts, held_back;
} seen;

static int64_t below(struct world *world, int64_t bound)
{
    return (int64_t)random_below(&world->random, (uint64_t)bound);
}

static int64_t capacity(int at)
{
    return at < MEM ? CPUS_EACH : at < CARD ? MEM_EACH : at < LICENCE ? QUARTERS : LICENCES;
}

static void add(struct amounts *sum, struct amounts more)
{
    for (int i = 0; i < ENTRIES; i++)
        sum->of[i] += more.of[i];
}

static int64_t quarters(const struct needs *needs)
{
    return (needs->share_fraction ?: WHOLE_CARD) * QUARTERS / WHOLE_CARD;
}

static struct amounts without_cards(const struct needs *needs, int64_t node)
{
    struct amounts amounts = { .of[LICENCE] = (int64_t)needs->n_uses };
    amounts.of[CPU + node] = needs->cpu_milli / 1000;
    amounts.of[MEM + node] = needs->mem / GIB;
    return amounts;
}

static struct amounts held_by(const struct slot *slot)
{
    int node = strcmp(slot->grant.node, node_names[0]) != 0;
    struct amounts amounts = without_cards(&slot->needs, node);
    for (size_t i = 0; i < slot->grant.n_cards; i++)
        amounts.of[CARD + slot->grant.cards[i].index] = quarters(&slot->needs);
    if (slot->told.state == JOB_PAUSED)
        amounts.of[CPU + node] = 0;
    return amounts;
}

static bool has_started(const struct slot *slot)
{
    return slot->told.id && !job_state_is_waiting(slot->told.state);
}

/* When it will have run for so long; NEVER for 0. */
static int64_t time_after(const struct slot *slot, int64_t ms)
{
    return ms && slot->told.state == JOB_RUNNING
               ? slot->told.started_at + slot->told.interruption.paused_ms + ms
               : NEVER;
}

static int64_t gone_by(const struct slot *slot)
{
    int64_t at = time_after(slot, slot->limit_ms ? slot->limit_ms + GRACE_MS : 0);
    if (slot->told.evicted && slot->told.state == JOB_PAUSED)
        return 0;
    return slot->told.evicted ? MIN(at, time_after(slot, slot->ends_after_ms)) : at;
}

static const struct period *period_at(const struct entry *entry, int64_t at)
{
    for (size_t i = 0; entry->booking.name && i < entry->booking.n_periods; i++)
        if (entry->periods[i].from <= at && at < entry->periods[i].until)
            return &entry->periods[i];
    return NULL;
}

/* The booking that the job is for, unless that is over. */
static struct entry *entry_of(struct world *world, const struct slot *slot)
{
    struct entry *entry = slot->needs.booking ? &world->entries[*slot->needs.booking - 'a'] : NULL;
    return entry && entry->booking.name && !entry->booking.maintenance &&
                   entry->periods[entry->booking.n_periods - 1].until > world->now
               ? entry
               : NULL;
}

static bool is_inside(struct world *world, const struct slot *slot, const struct entry *entry,
                      int64_t at)
{
    const struct period *period = entry ? period_at(entry, at) : NULL;
    return period && entry_of(world, slot) == entry && period->from <= slot->told.started_at;
}

static struct amounts booked_at(const struct world *world, int64_t at, bool with_maintenance)
{
    struct amounts sum = { 0 };
    for (const struct entry *it = world->entries; it < world->entries + NAMES; it++)
        if (period_at(it, at) && (with_maintenance || !it->booking.maintenance))
            add(&sum, it->room);
    return sum;
}

/* By the jobs that may still run then: those inside the booking, or with NULL those inside none. */
static struct amounts held_at(struct world *world, int64_t at, const struct entry *entry)
{
    struct amounts sum = { 0 };
    for (const struct slot *it = world->slots; it < world->slots + SLOTS; it++)
        if (has_started(it) && (at == world->now || gone_by(it) > at) &&
            (entry ? is_inside(world, it, entry, at)
                   : !is_inside(world, it, entry_of(world, it), at)))
            add(&sum, held_by(it));
    return sum;
}

static struct amounts load_at(struct world *world, int64_t at)
{
    struct amounts sum = held_at(world, at, NULL);
    for (const struct entry *it = world->entries; it < world->entries + NAMES; it++) {
        struct amounts inside = held_at(world, at, it);
        for (int i = 0; period_at(it, at) && i < ENTRIES; i++)
            sum.of[i] += MAX(inside.of[i], it->room.of[i]);
    }
    return sum;
}

/* Now, and each later beginning of a period. */
static size_t list_moments(const struct world *world, int64_t end, int64_t *ret)
{
    size_t count = 0;
    ret[count++] = world->now;
    for (const struct entry *it = world->entries; it < world->entries + NAMES; it++)
        for (size_t i = 0; it->booking.name && i < it->booking.n_periods; i++)
            if (it->periods[i].from > world->now && it->periods[i].from < end)
                ret[count++] = it->periods[i].from;
    return count;
}

/* For a job that has just started, gone on, or been given more time. */
static void check_clear(struct world *world, const struct slot *slot, bool only_cpus)
{
    int64_t moments[NAMES * PERIODS + 1];
    struct amounts own = held_by(slot);
    for (size_t m = 0, count = list_moments(world, gone_by(slot), moments); m < count; m++) {
        struct amounts booked = booked_at(world, moments[m], true);
        struct amounts load = load_at(world, moments[m]);
        bool inside = is_inside(world, slot, entry_of(world, slot), moments[m]);
        for (int i = 0; i < (only_cpus ? MEM : ENTRIES); i++)
            if (own.of[i] && booked.of[i] >= (inside ? CLOSED : 1))
                assert_in_range(load.of[i], 0, capacity(i));
    }
}

/* Whether it is sure to end within its booking, and so counts against no limit. */
static bool is_exempt(struct world *world, const struct slot *slot)
{
    const struct entry *entry = entry_of(world, slot);
    return is_inside(world, slot, entry, world->now) &&
           time_after(slot, slot->limit_ms) <= period_at(entry, world->now)->until;
}

static void check_user_limit(struct world *world, const struct slot *slot)
{
    int count = 0;
    for (const struct slot *it = world->slots; it < world->slots + SLOTS; it++)
        count += has_started(it) && it->told.user == slot->told.user && !is_exempt(world, it);
    assert_in_range(count, 0, JOBS_OF_A_USER);
}

static void check_start(struct world *world, const struct slot *slot)
{
    struct entry *entry = entry_of(world, slot);
    check_clear(world, slot, false);
    assert_true(!slot->promised_at || world->now <= slot->promised_at + GRACE_MS);
    seen.promises += slot->promised_at != 0;
    if (world->projects && entry && !is_exempt(world, slot))
        check_user_limit(world, slot);
    seen.starts++;
    seen.inside += entry != NULL;
    seen.cuts += slot->limit_ms != slot->needs.time_ms;
    assert_true(entry ? period_at(entry, world->now) != NULL
                      : slot->limit_ms == slot->needs.time_ms);
    struct amounts inside = held_at(world, world->now, entry), own = held_by(slot);
    for (int i = 0; entry && i < ENTRIES; i++) {
        bool named = i >= CARD || (i < MEM ? entry->booking.needs.cpus_given : true);
        if (own.of[i] && named)
            assert_in_range(inside.of[i], 0, entry->room.of[i]);
    }
}

static struct amounts all_held(const struct world *world)
{
    struct amounts sum = { 0 };
    for (const struct slot *it = world->slots; it < world->slots + SLOTS; it++)
        if (has_started(it))
            add(&sum, held_by(it));
    return sum;
}

static void follow(struct world *world, struct slot *slot, const struct action *action)
{
    struct sched_job *told = &slot->told;
    if (action->kind == ACTION_START || action->kind == ACTION_CLAIM) {
        grant_free(&slot->grant);
        slot->claims = action->kind == ACTION_CLAIM && action->grant;
        if (action->grant)
            grant_copy(&slot->grant, action->grant);
    }
    if (action->kind == ACTION_START) {
        told->started_at = world->now;
        told->interruption = (struct interruption){ 0 };
        slot->limit_ms = slot->needs.time_ms;
        slot->ends_after_ms = 1 + below(world, 2 * (slot->limit_ms ?: 4 * HOUR_MS));
    } else if (action->kind == ACTION_LIMIT) {
        slot->limit_ms = action->time;
    } else if (action->kind == ACTION_RECORD) {
        told->state = action->state;
        told->attempt = action->attempt;
        told->ready_since = action->time;
        told->evicted &= has_started(slot);
        if (job_state_is_final(action->state))
            told->id = 0;
    } else if (action->kind == ACTION_EVICT || action->kind == ACTION_PAUSE) {
        assert_false(is_inside(world, slot, entry_of(world, slot), world->now));
        told->interruption = action->interruption;
        if (action->kind == ACTION_EVICT && !told->evicted)
            slot->ends_after_ms =
                attempt_run_ms(told->started_at, told->interruption, world->now) + GRACE_MS;
        told->evicted |= action->kind == ACTION_EVICT;
    } else if (action->kind == ACTION_RESUME) {
        told->interruption = action->interruption;
    }
}

static void read_room(struct world *world, struct entry *entry)
{
    struct booking_view view;
    assert_true(sched_booking(world->sched, entry->booking.name, &view));
    const struct booking *booking = &entry->booking;
    struct amounts room = { 0 };
    if (!booking->maintenance)
        room = without_cards(&booking->needs, view.node);
    for (int node = 0; booking->maintenance && node < NODES; node++)
        if (booking->part.kind == DRAIN_MACHINE ||
            strcmp(booking->part.name, node_names[node]) == 0)
            room.of[CPU + node] = CLOSED;
    for (size_t i = 0; i < view.n_cards; i++)
        room.of[CARD + view.cards[i].card] =
            booking->maintenance ? CLOSED : quarters(&booking->needs);
    assert_true(booking->maintenance || (int64_t)view.n_cards == booking->needs.gpus);
    if (memcmp(&room, &entry->room, sizeof room) != 0)
        entry->changed_at = world->now;
    entry->room = room;
}

static struct slot *slot_of(struct world *world, int64_t id)
{
    for (struct slot *it = world->slots; id && it < world->slots + SLOTS; it++)
        if (it->told.id == id)
            return it;
    return NULL;
}

static int apply(struct world *world, struct sched_event event)
{
    struct actions actions;
    struct error err;
    int result = sched_apply(world->sched, &event, world->now, &actions, &err);
    for (struct entry *it = world->entries; event.kind == EVENT_PASS && it < world->entries + NAMES;
         it++)
        if (it->booking.name)
            read_room(world, it);
    for (const struct action *it = actions.items; it != actions.items + actions.count; it++) {
        if (it->kind == ACTION_WAKE)
            world->wake_at = it->time;
        else if (it->kind == ACTION_REMEMBER && it->memo.value)
            json_object_set_new(world->memos, it->memo.key,
                                json_pack("[I O]", (json_int_t)it->memo.at, it->memo.value));
        else if (it->kind == ACTION_REMEMBER)
            json_object_del(world->memos, it->memo.key);
        else if (slot_of(world, it->id))
            follow(world, slot_of(world, it->id), it);
    }
    for (const struct action *it = actions.items;
         event.kind == EVENT_PASS && it != actions.items + actions.count; it++) {
        struct slot *slot = slot_of(world, it->id);
        if (!slot || slot->told.state != JOB_RUNNING || slot->told.evicted)
            continue;
        if (it->kind == ACTION_START)
            check_start(world, slot);
        else if (it->kind == ACTION_RESUME || it->kind == ACTION_LIMIT)
            check_clear(world, slot, it->kind == ACTION_RESUME);
        seen.resumes += it->kind == ACTION_RESUME;
    }
    return result;
}

static bool fits_beside(const struct world *world, const struct needs *needs, struct amounts taken)
{
    const struct machine *machine = sched_machine(world->sched);
    for (int node = 0; node < NODES; node++) {
        struct amounts own = without_cards(needs, node);
        int64_t cards = 0;
        bool fits = true;
        for (int i = 0; i < ENTRIES; i++)
            fits &= !own.of[i] || own.of[i] + taken.of[i] <= capacity(i);
        for (int i = node * CARDS_EACH; i < (node + 1) * CARDS_EACH; i++)
            cards += taken.of[CARD + i] + quarters(needs) <= QUARTERS &&
                     !(world->drained && strcmp(world->drained, machine->cards[i].uuid) == 0);
        if (fits && cards >= needs->gpus)
            return true;
    }
    return false;
}

/* A job that may start must have started. Only the scheduler knows of quotas and reservations. */
static void check_outsider_waits(struct world *world, const struct slot *slot)
{
    int64_t moments[NAMES * PERIODS + 1];
    int64_t end = slot->needs.time_ms ? world->now + slot->needs.time_ms + GRACE_MS : NEVER;
    struct amounts most = { 0 };
    for (const struct slot *it = world->slots; it < world->slots + SLOTS; it++)
        if (has_started(it) && is_inside(world, it, entry_of(world, it), world->now) &&
            !entry_of(world, it)->booking.needs.cpus_given)
            return; /* what it has beyond the booking counts until the period ends */
    for (size_t m = 0, count = list_moments(world, end, moments); m < count; m++) {
        struct amounts load = load_at(world, moments[m]);
        for (int i = 0; i < ENTRIES; i++)
            most.of[i] = MAX(most.of[i], load.of[i]);
    }
    assert_false(fits_beside(world, &slot->needs, most));
    if (fits_beside(world, &slot->needs, all_held(world))) {
        assert_int_equal(sched_reason_code(world->sched, slot->told.id, world->now), REASON_BOOKED);
        seen.held_back++;
    }
}

/* One with no limit starts if the booking has room that is really free, whatever else there is. */
static void check_insider_waits(struct world *world, const struct slot *slot, struct entry *entry)
{
    const struct period *period = period_at(entry, world->now);
    int64_t soon = world->now + GRACE_MS + SECOND_MS, moments[NAMES * PERIODS + 1];
    if (!period || slot->needs.time_ms || list_moments(world, soon, moments) > 1)
        return;
    struct amounts inside = held_at(world, world->now, entry), taken = all_held(world);
    struct amounts booked = booked_at(world, world->now, true);
    for (int i = 0; i < ENTRIES; i++) {
        taken.of[i] = MAX(taken.of[i], capacity(i) - entry->room.of[i] + inside.of[i]);
        taken.of[i] += booked.of[i] >= CLOSED ? CLOSED : 0;
    }
    assert_false(fits_beside(world, &slot->needs, taken));
}

/* Only jobs that ran when a booking was made, or that an administrator gave time, hold its room. */
static void check_room_is_kept(struct world *world)
{
    struct amounts booked = booked_at(world, world->now, true), held = all_held(world);
    struct amounts load = load_at(world, world->now);
    int64_t changed_at = 0;
    for (const struct entry *it = world->entries; it < world->entries + NAMES; it++)
        changed_at = MAX(changed_at, it->changed_at);
    for (const struct slot *it = world->slots; it < world->slots + SLOTS; it++) {
        struct amounts own = has_started(it) && (it->extended || it->told.started_at <= changed_at)
                                 ? held_by(it)
                                 : (struct amounts){ 0 };
        for (int i = 0; i < ENTRIES; i++)
            booked.of[i] *= !own.of[i];
    }
    for (int i = 0; i < ENTRIES; i++) {
        assert_in_range(held.of[i], 0, capacity(i));
        if (booked.of[i])
            assert_in_range(booked.of[i] < CLOSED ? load.of[i] : held.of[i], 0,
                            booked.of[i] < CLOSED ? capacity(i) : 0);
    }
}

static void check_nothing_is_booked_twice(const struct world *world)
{
    int64_t moments[NAMES * PERIODS + 1];
    for (size_t m = 0, count = list_moments(world, NEVER, moments); m < count; m++)
        for (int i = 0; i < ENTRIES; i++)
            assert_in_range(booked_at(world, moments[m], false).of[i], 0, capacity(i));
}

static void note_reservation(void *found, int64_t id, const struct needs *needs, int64_t since)
{
    (void)id, (void)needs, (void)since;
    *(bool *)found = true;
}

static void pass(struct world *world)
{
    do
        apply(world, (struct sched_event){ .kind = EVENT_PASS });
    while (world->wake_at <= world->now);
    check_room_is_kept(world);
    check_nothing_is_booked_twice(world);
    bool reserved = false;
    sched_each_reservation(world->sched, note_reservation, &reserved);
    for (struct slot *it = world->slots; it < world->slots + SLOTS; it++) {
        struct reason reason;
        if (!it->told.id)
            continue;
        sched_explain(world->sched, it->told.id, world->now, &reason);
        if (it->told.state != JOB_PENDING)
            continue;
        assert_true(reason.code != REASON_STARTING && reason.code != REASON_NONE);
        assert_int_equal(sched_reason_code(world->sched, it->told.id, world->now), reason.code);
        it->promised_at = it->promised_at ?: reason.expected_start;
        if (entry_of(world, it))
            check_insider_waits(world, it, entry_of(world, it));
        else if (!world->projects && !reserved)
            check_outsider_waits(world, it);
    }
}

static void void_promises(struct world *world)
{
    for (struct slot *it = world->slots; it < world->slots + SLOTS; it++)
        it->promised_at = 0;
}

static void tell_drains(struct world *world)
{
    struct drain drain = { .kind = DRAIN_CARD, .name = world->drained };
    apply(world, (struct sched_event){
                     EVENT_DRAINS, .drains = &(struct drains){ &drain, world->drained != NULL } });
}

static void open_sched(struct world *world)
{
    struct lab lab = { xcalloc(1, sizeof *lab.machine), SCHED_DEFAULTS, .wake_at = NEVER };
    for (int node = 0; node < NODES; node++) {
        add_node(lab.machine, node_names[node], CPUS_EACH, MEM_EACH * GIB);
        add_cards(lab.machine, RTX_3090, CARDS_EACH);
    }
    APPEND(lab.machine->counted, lab.machine->n_counted) =
        (struct counted){ xstrdup(licence.name), LICENCES };
    for (int i = 0; world->projects && i < 3; i++) {
        size_t node = lab_project(&lab, names[i], 0, i ? 3 : 0);
        lab_node(&lab, node)->quota[RESOURCE_CPU] = i ? 8000 : 0;
    }
    lab.settings.per_user.jobs = world->projects ? JOBS_OF_A_USER : 0;
    lab.settings.grace_ms = GRACE_MS;
    lab.settings.timing.seniority_ms = 6 * HOUR_MS;
    if (!world->reserves)
        lab.settings.timing = (struct timing){ SPAN_LIMIT_MS, SPAN_LIMIT_MS, HOUR_MS };
    lab_open(&lab);
    world->sched = lab.sched;
}

static void restore_jobs(struct world *world)
{
    for (int64_t id = 1; id <= world->last_id; id++) {
        struct slot *slot = slot_of(world, id);
        if (!slot)
            continue;
        struct sched_job job = slot->told;
        int64_t limit_ms = slot->limit_ms;
        job.grant = has_started(slot) || slot->claims ? &slot->grant : NULL;
        apply(world, (struct sched_event){ EVENT_RESTORE, .job = &job });
        if (has_started(slot))
            assert_int_equal(sched_time_limit(world->sched, id), limit_ms);
    }
}

static void restart(struct world *world)
{
    sched_free(world->sched);
    open_sched(world);
    const char *key;
    json_t *row;
    json_object_foreach(world->memos, key, row) {
        struct memo memo = { key, json_integer_value(json_array_get(row, 0)),
                             json_array_get(row, 1) };
        apply(world, (struct sched_event){ EVENT_RECALL, .memo = &memo });
    }
    bool jobs_first = below(world, 2);
    if (jobs_first)
        restore_jobs(world);
    for (struct entry *it = world->entries; it < world->entries + NAMES; it++) {
        struct amounts before = it->room;
        if (!it->booking.name)
            continue;
        apply(world, (struct sched_event){ EVENT_REBOOK, .booking = &it->booking });
        read_room(world, it);
        assert_memory_equal(&before, &it->room, sizeof before);
    }
    if (!jobs_first)
        restore_jobs(world);
    tell_drains(world);
    seen.restarts++;
}

static struct needs random_needs(struct world *world, int64_t most_cpus)
{
    struct needs needs = { .cpu_milli = 1000 * (1 + below(world, most_cpus)),
                           .mem = GIB * below(world, 2) * below(world, most_cpus),
                           .gpus = below(world, 2) * (1 + below(world, most_cpus / 3 + 1)) };
    if (needs.gpus == 1 && !below(world, 3))
        needs.share_fraction = WHOLE_CARD / QUARTERS * (1 + below(world, 3));
    if (!below(world, 6)) {
        needs.uses = &licence;
        needs.n_uses = 1;
    }
    return needs;
}

static int64_t random_limit(struct world *world)
{
    return below(world, 5) ? (1 + below(world, 30)) * 10 * MINUTE_MS : 0;
}

static void submit(struct world *world, struct slot *slot)
{
    bool for_booking = !below(world, 3);
    grant_free(&slot->grant);
    *slot = (struct slot){ .needs = random_needs(world, for_booking ? 2 : CPUS_EACH) };
    slot->needs.time_ms = for_booking && below(world, 2) ? 0 : random_limit(world);
    for (int i = 0; for_booking && i < 3 && !entry_of(world, slot); i++)
        slot->needs.booking = names[below(world, NAMES)];
    slot->needs.project = world->projects ? names[below(world, 3)] : NULL;
    slot->told = (struct sched_job){ ++world->last_id, .user = world->last_id % 3,
                                     .needs = &slot->needs, .submitted_at = world->now };
    if (apply(world, (struct sched_event){ EVENT_SUBMIT, .job = &slot->told }) < 0)
        slot->told.id = 0;
}

static void book(struct world *world, struct entry *entry)
{
    struct entry new = { .booking = { names[entry - world->entries],
                                      .needs = random_needs(world, 6),
                                      .maintenance = !below(world, 5), .periods = new.periods,
                                      .n_periods = below(world, 3) ? 1 : PERIODS } };
    struct booking *booking = &new.booking;
    booking->repeat = booking->n_periods > 1 ? REPEAT_DAILY : REPEAT_NEVER;
    booking->needs.cpus_given = below(world, 3);
    booking->needs.mem_limit = booking->needs.mem += GIB;
    booking->part.kind = (enum drain_kind)below(world, 3);
    booking->part.name = booking->part.kind == DRAIN_CARD ? "GPU-0-1" : node_names[below(world, 2)];
    int64_t from = world->now + 1 + below(world, 6 * HOUR_MS), span = 1 + below(world, 4 * HOUR_MS);
    for (size_t i = 0; i < PERIODS; i++, from += 6 * HOUR_MS)
        new.periods[i] = (struct period){ from, from + span };
    int result = apply(world, (struct sched_event){ EVENT_BOOK, .booking = booking });
    struct booking_view other;
    if (result < 0) {
        assert_int_equal(result, -EBUSY);
        assert_true(sched_find_clash(world->sched, booking, &other));
        assert_string_not_equal(other.booking->name, booking->name);
        seen.clashes++;
        return;
    }
    *entry = new;
    entry->booking.periods = entry->periods;
    read_room(world, entry);
    void_promises(world);
}

static void unbook(struct world *world, struct entry *entry)
{
    apply(world, (struct sched_event){ EVENT_UNBOOK, .name = entry->booking.name });
    entry->booking.name = NULL;
    void_promises(world);
}

static void lengthen(struct world *world, struct slot *slot)
{
    struct needs needs = slot->needs;
    struct sched_job job = slot->told;
    needs.time_ms = below(world, 4) ? slot->limit_ms + random_limit(world) + 1 : 0;
    job.needs = &needs;
    job.by_admin = !below(world, 4);
    if (slot->told.evicted || !slot->limit_ms || needs.time_ms == slot->needs.time_ms ||
        apply(world, (struct sched_event){ EVENT_EDIT, .job = &job }) < 0)
        return;
    slot->needs = needs;
    slot->extended |= job.by_admin;
    if (job.by_admin)
        void_promises(world);
    else if (slot->told.state == JOB_RUNNING)
        check_clear(world, slot, false);
}

static int64_t end_time(const struct slot *slot)
{
    return MIN(time_after(slot, slot->ends_after_ms), gone_by(slot));
}

static void let_time_pass(struct world *world, int64_t until)
{
    while (world->now < until) {
        int64_t next = MIN(until, world->wake_at);
        for (const struct slot *it = world->slots; it < world->slots + SLOTS; it++)
            next = has_started(it) ? MIN(next, end_time(it)) : next;
        for (const struct entry *it = world->entries; it < world->entries + NAMES; it++)
            for (size_t i = 0; it->booking.name && i < it->booking.n_periods; i++)
                assert_false(it->periods[i].from > world->now && it->periods[i].from < next);
        world->now = MAX(next, world->now);
        for (struct slot *it = world->slots; it < world->slots + SLOTS; it++) {
            struct outcome outcome = { .reason.code = it->told.evicted ? REASON_PREEMPTED : 0 };
            if (has_started(it) && end_time(it) <= world->now)
                apply(world, (struct sched_event){ EVENT_ENDED, it->told.id, .outcome = &outcome });
        }
        pass(world);
    }
}

static void take_turn(struct world *world)
{
    struct slot *slot = &world->slots[below(world, SLOTS)];
    struct entry *entry = &world->entries[below(world, NAMES)];
    int64_t choice = below(world, 100);
    if (choice < 60 && !slot->told.id) {
        submit(world, slot);
    } else if (choice < 40 && slot->told.state == JOB_PENDING) {
        apply(world, (struct sched_event){ EVENT_CANCEL, slot->told.id, .force = false });
    } else if (choice < 20 && has_started(slot)) {
        lengthen(world, slot);
    } else if (choice >= 92 && entry->booking.name &&
               entry->periods[entry->booking.n_periods - 1].until > world->now) {
        if (choice >= 99)
            unbook(world, entry);
    } else if (choice >= 96) {
        book(world, entry);
    } else if (choice == 91) {
        world->drained = world->drained ? NULL : "GPU-0-4";
        tell_drains(world);
        void_promises(world);
    }
    if (!below(world, 40))
        restart(world);
    pass(world);
    if (choice % 3 == 0)
        let_time_pass(world, world->now + below(world, HOUR_MS));
}

static void test_bookings_hold(void **state)
{
    (void)state;
    uint64_t seed = strtoull(getenv("TESSEL_SEED") ?: "1", NULL, 10);
    for (int i = 0; i < WORLDS; i++) {
        struct world world = { random_next(&seed), i % 3 == 0, i % 3 == 1 || i % 2,
                               .memos = json_object(), .now = DAY_MS };
        open_sched(&world);
        for (int turn = 0; turn < EVENTS_IN_A_WORLD; turn++)
            take_turn(&world);
        sched_free(world.sched);
        json_decref(world.memos);
        for (struct slot *it = world.slots; it < world.slots + SLOTS; it++)
            grant_free(&it->grant);
    }
    assert_true(seen.starts && seen.inside && seen.cuts && seen.clashes && seen.resumes &&
                seen.promises && seen.restarts && seen.held_back);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(test_bookings_hold) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
