/* Bookings as JSON: by themselves, in a status, and on the dashboard's calendar. */
#include "daemon/services/bookings/private.h"

enum { STATUS_BOOKINGS = 5, PERIODS_MAX = 100 };
#define PERIODS_AHEAD_MS (14 * DAY_MS)

static json_t *end_json(int64_t at)
{
    return json_from_time(at == NEVER ? 0 : at);
}

static json_t *brief_json(const struct booking *booking, struct period period)
{
    return json_pack("{ss ss so so}", "name", booking->name, "kind",
                     booking->maintenance ? "maintenance" : "booking", "from",
                     json_from_time(period.from), "until", end_json(period.until));
}

/* One period, and where it is. */
static json_t *period_json(const struct sched *sched, const struct booking *booking,
                           struct period period)
{
    const struct machine *machine = sched_machine(sched);
    struct booking_view view = { .node = -1 };
    sched_booking(sched, booking->name, &view);
    AUTO(ids_free) struct ids numbers = { 0 };
    for (size_t i = 0; i < view.n_cards; i++)
        APPEND(numbers.items, numbers.count) = machine->cards[view.cards[i].card].index;
    ids_sort(&numbers);
    json_t *cards = json_array(), *json = brief_json(booking, period);
    for (size_t i = 0; i < numbers.count; i++)
        if (!i || numbers.items[i] != numbers.items[i - 1])
            json_array_append_new(cards, json_integer(numbers.items[i]));
    json_object_update_new(
        json,
        json_pack("{so so so so sb}", "part",
                  json_from_text(booking->maintenance ? drain_kind_name(booking->part.kind) : NULL),
                  "partition",
                  json_from_text(view.node < 0 ? NULL : machine->nodes[view.node].name), "gpus",
                  cards, "reason", json_from_text(booking->reason), "short", view.is_short));
    return json;
}

json_t *booking_json(const struct daemon *daemon, const struct stored_booking *stored)
{
    static const char *const repeats[] = { [REPEAT_DAILY] = "day", [REPEAT_WEEKLY] = "week" };
    const struct booking *it = &stored->booking;
    int64_t now = clock_wall_ms();
    json_t *json =
        period_json(daemon_sched(daemon), it, *(booking_period_at(it, now) ?: &it->first));
    json_object_update_new(
        json,
        json_pack("{sb so so so so so so so so}", "active", booking_is_under_way(it, now), "every",
                  json_from_text(repeats[it->repeat]), "zone", json_from_text(it->zone),
                  "repeat_until", end_json(stored->repeat_until), "needs",
                  it->maintenance ? json_null() : needs_to_json(&it->needs), "users",
                  json_from_strv(&it->members), "project", json_from_text(it->needs.project),
                  "made_by", json_from_text(it->maker), "made_at", json_from_time(it->made_at)));
    return json;
}

struct slots {
    struct slot {
        const struct stored_booking *stored;
        struct period period;
    } * items;
    size_t count;
};

static int compare_slots(const void *left, const void *right)
{
    const struct slot *a = left, *b = right;
    return a->period.from != b->period.from ? (a->period.from > b->period.from ? 1 : -1)
                                            : (a->stored->id > b->stored->id ? 1 : -1);
}

/* In order: each one's first period, or with `ahead_ms`, all that begin within that. */
static struct slots list_slots(const struct daemon *daemon, int64_t ahead_ms)
{
    struct slots slots = { 0 };
    int64_t now = clock_wall_ms();
    MAP_FOREACH(struct entry, entry, &bookings_of(daemon)->entries) {
        const struct booking *it = &entry->stored.booking;
        const struct period *first = booking_period_at(it, now);
        for (const struct period *period = first;
             period && period != it->periods + it->n_periods &&
             (ahead_ms ? period->from < now + ahead_ms : period == first);
             period++)
            APPEND(slots.items, slots.count) = (struct slot){ &entry->stored, *period };
    }
    if (slots.count)
        qsort(slots.items, slots.count, sizeof *slots.items, compare_slots);
    return slots;
}

json_t *bookings_json(const struct daemon *daemon, size_t limit)
{
    struct slots slots = list_slots(daemon, 0);
    json_t *list = json_array();
    for (size_t i = 0; i < MIN(slots.count, limit); i++)
        json_array_append_new(list, booking_json(daemon, slots.items[i].stored));
    free(slots.items);
    return list;
}

json_t *bookings_periods_json(const struct daemon *daemon)
{
    struct slots slots = list_slots(daemon, PERIODS_AHEAD_MS);
    json_t *list = json_array();
    for (size_t i = 0; i < MIN(slots.count, (size_t)PERIODS_MAX); i++)
        json_array_append_new(list,
                              period_json(daemon_sched(daemon), &slots.items[i].stored->booking,
                                          slots.items[i].period));
    free(slots.items);
    return list;
}

struct survey {
    const struct sched *sched;
    json_t *status;
    int64_t now;
    struct outlook {
        const struct booking *now, *next;
        struct period now_period, next_period;
    } * cards;
    const char *name;               /* of the booking whose jobs are being counted */
    int64_t unused[NODE_RESOURCES]; /* of its room */
};

static void subtract_job(void *argument, int64_t id, const struct needs *needs, int64_t since)
{
    (void)id, (void)since;
    struct survey *survey = argument;
    for (size_t i = 0; i < NODE_RESOURCES && needs->booking; i++)
        if (strcasecmp(needs->booking, survey->name) == 0)
            survey->unused[i] -= needs_amount(needs, i);
}

static void add_booked(json_t *owner, size_t resource, int64_t amount)
{
    json_t *json = json_object_get(owner, resource_kinds[resource].name);
    int64_t scale = resource_scale(resource);
    if (json)
        json_object_set_new(
            json, "booked",
            json_from_scaled(json_get_scaled(json, "booked", scale) + amount, scale));
}

/* The CPUs and memory that it keeps, and that its jobs have not taken. */
static void count_unused(struct survey *survey, const struct booking_view *view)
{
    survey->name = view->booking->name;
    for (size_t i = 0; i < NODE_RESOURCES; i++)
        survey->unused[i] = needs_amount(&view->booking->needs, i);
    sched_each_running(survey->sched, subtract_job, survey);
    json_t *partition =
        json_array_get(json_object_get(survey->status, "partitions"), (size_t)view->node);
    for (size_t i = 0; i < NODE_RESOURCES; i++) {
        add_booked(survey->status, i, MAX(survey->unused[i], 0));
        add_booked(partition, i, MAX(survey->unused[i], 0));
    }
}

static void survey_booking(void *argument, const struct booking_view *view)
{
    struct survey *survey = argument;
    const struct booking *it = view->booking;
    const struct period *next = booking_period_at(it, survey->now);
    bool is_on = next && next->from <= survey->now;
    if (is_on && !it->maintenance)
        count_unused(survey, view);
    for (size_t i = 0; is_on && !it->maintenance && i < view->n_cards; i++) {
        survey->cards[view->cards[i].card].now = it;
        survey->cards[view->cards[i].card].now_period = *next;
    }
    next = is_on ? booking_period_at(it, next->until) : next;
    for (size_t i = 0; next && i < view->n_cards; i++) {
        struct outlook *card = &survey->cards[view->cards[i].card];
        if (!card->next || next->from < card->next_period.from) {
            card->next = it;
            card->next_period = *next;
        }
    }
}

void bookings_add_to_status(const struct daemon *daemon, json_t *status)
{
    const struct sched *sched = daemon_sched(daemon);
    size_t n_cards = sched_machine(sched)->n_cards;
    AUTO_FREE struct outlook *cards = xcalloc(n_cards, sizeof *cards);
    for (size_t i = 0; i < NODE_RESOURCES; i++) {
        add_booked(status, i, 0);
        JSON_FOREACH(partition, json_object_get(status, "partitions"))
            add_booked(partition, i, 0);
    }
    sched_each_booking(sched, survey_booking,
                       &(struct survey){ sched, status, clock_wall_ms(), .cards = cards });
    for (size_t i = 0; i < n_cards; i++)
        json_object_update_new(
            json_array_get(json_object_get(status, "gpus"), i),
            json_pack("{so? so?}", "booked",
                      cards[i].now ? brief_json(cards[i].now, cards[i].now_period) : NULL, "next",
                      cards[i].next ? brief_json(cards[i].next, cards[i].next_period) : NULL));
    json_object_set_new(status, "bookings", bookings_json(daemon, STATUS_BOOKINGS));
    json_object_set_new(status, "bookings_total",
                        json_integer((json_int_t)map_count(&bookings_of(daemon)->entries)));
}
