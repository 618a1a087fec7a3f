/* The bookings that are not over: keeping them in step with the store, the scheduler and the clock.
 *
 * A row changes only when it is cancelled. All else follows from the time, so neither a crash nor a
 * step of the clock can leave one half begun. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/text/suggest.h"
#include "daemon/services/bookings/private.h"
#include "daemon/services/gpus/gpus.h"

/* So few repeating bookings get more periods in one turn. */
enum { RENEWALS_MAX = 10 };

static char *lower_case(const char *name)
{
    char *key = xstrdup(name);
    for (char *at = key; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return key;
}

static struct entry *find_even_if_over(const struct bookings *bookings, const char *name)
{
    AUTO_FREE char *key = lower_case(name);
    return map_find(&bookings->entries, key, strlen(key));
}

struct entry *bookings_find(const struct bookings *bookings, const char *name)
{
    struct entry *entry = find_even_if_over(bookings, name);
    return entry && booking_period_at(&entry->stored.booking, clock_wall_ms()) ? entry : NULL;
}

int bookings_refuse_unknown(const struct bookings *bookings, const char *name, struct error *err)
{
    struct suggestion near = { .typed = name };
    MAP_FOREACH(struct entry, entry, &bookings->entries)
        suggestion_consider(&near, entry->stored.booking.name);
    if (near.cost && suggestion_is_close(&near))
        return error_set(err, ENOENT, "there is no booking '%s'; did you mean '%s'?", name,
                         near.best);
    return error_set(err, ENOENT,
                     "there is no booking '%s', or it is over; `tessel book` lists them", name);
}

static void forget(struct bookings *bookings, struct entry *entry)
{
    map_remove(&bookings->entries, entry);
    stored_booking_free(&entry->stored);
    free(entry->key);
    free(entry);
}

/* In place of one of that name, which is over unless the clock has since been set back. */
static struct entry *keep(struct bookings *bookings, struct stored_booking *stored)
{
    struct entry *entry = find_even_if_over(bookings, stored->booking.name);
    if (entry)
        forget(bookings, entry);
    entry = xmalloc(sizeof *entry);
    *entry = (struct entry){ .key = lower_case(stored->booking.name), *stored, clock_wall_ms() };
    *stored = (struct stored_booking){ 0 };
    map_add(&bookings->entries, entry, entry->key, strlen(entry->key));
    bookings->due_at = 0;
    return entry;
}

struct entry *bookings_add(struct bookings *bookings, struct stored_booking *stored,
                           const char *key)
{
    store_add_booking(daemon_store(bookings->daemon), stored, key);
    return keep(bookings, stored);
}

static void remove_from_calendar(struct bookings *bookings, struct entry *entry)
{
    daemon_tell(bookings->daemon,
                (struct sched_event){ EVENT_UNBOOK, .name = entry->stored.booking.name });
    forget(bookings, entry);
}

void bookings_cancel(struct bookings *bookings, struct entry *entry, const char *key)
{
    store_cancel_booking(daemon_store(bookings->daemon), entry->stored.id, clock_wall_ms(), key);
    remove_from_calendar(bookings, entry);
    bookings->due_at = 0;
}

static void rebook(struct bookings *bookings, struct entry *entry)
{
    daemon_tell(bookings->daemon,
                (struct sched_event){ EVENT_REBOOK, .booking = &entry->stored.booking });
}

static void catch_up(struct bookings *bookings, int64_t now)
{
    size_t renewals = 0;
    bookings->due_at = NEVER;
    MAP_FOREACH(struct entry, entry, &bookings->entries) {
        const struct booking *booking = &entry->stored.booking;
        if (booking->repeat && entry->listed_at + DAY_MS <= now &&
            (renewals++ < RENEWALS_MAX || !booking_period_at(booking, now))) {
            stored_booking_list_periods(&entry->stored, now);
            entry->listed_at = now;
            rebook(bookings, entry);
        }
        const struct period *period = booking_period_at(booking, now);
        if (!period) {
            remove_from_calendar(bookings, entry);
            continue;
        }
        int64_t edge = period->from > now ? period->from : period->until;
        bookings->due_at =
            MIN(MIN(bookings->due_at, edge), booking->repeat ? entry->listed_at + DAY_MS : NEVER);
    }
    if (maintenance_update(bookings, now))
        gpus_reset(gpus_of(bookings->daemon));
}

/* The timer's clock does not count sleep, so it is set anew in each turn. */
static void before_pass(void *context)
{
    struct bookings *bookings = context;
    int64_t now = clock_wall_ms();
    if (bookings->due_at <= now)
        catch_up(bookings, now);
    timer_set(bookings->timer, bookings->due_at == NEVER ? NEVER : MAX(bookings->due_at - now, 0));
}

int read_key(const struct request *request, const char *operation, char **ret, struct error *err)
{
    enum { KEY_BYTES = 256 };
    AUTO_FREE char *key = NULL;
    if (json_read_text(request->params, "key", KEY_BYTES, &key, err) < 0)
        return error_result(err);
    if (key)
        *ret = xasprintf("%" PRId64 " %s %s", request->caller.uid, operation, key);
    return 0;
}

static int find_named(const struct request *request, struct entry **ret, struct error *err)
{
    AUTO_FREE char *name = NULL;
    if (json_read_text(request->params, "name", BOOKING_NAME_MAX_BYTES, &name, err) < 0)
        return error_result(err);
    *ret = bookings_find(bookings_of(request->daemon), name ?: "");
    return *ret ? 0 : bookings_refuse_unknown(bookings_of(request->daemon), name ?: "", err);
}

static int request_list(const struct request *request, json_t **ret, struct error *err)
{
    struct entry *entry = NULL;
    if (json_object_get(request->params, "name") && find_named(request, &entry, err) < 0)
        return error_result(err);
    json_t *notes = json_array();
    drains_describe(request->daemon, notes);
    *ret = json_pack("{so so so}", "now", json_from_time(clock_wall_ms()), "bookings",
                     entry ? json_pack("[o]", booking_json(request->daemon, &entry->stored))
                           : bookings_json(request->daemon, BOOKINGS_MAX),
                     "notes", notes);
    return 0;
}

static json_t *cancelled_json(const struct request *request, const char *name)
{
    AUTO(ids_free) struct ids jobs = { 0 };
    AUTO_STRV struct strv warnings = { 0 };
    store_select_in_booking(daemon_store(request->daemon), name, &jobs);
    if (jobs.count)
        strv_add_owned(&warnings, xasprintf("its jobs, such as job %" PRId64
                                            ", go on as ordinary ones; `tessel cancel` ends them",
                                            jobs.items[0]));
    return json_pack("{ss sb so}", "name", name, "cancelled", true, "warnings",
                     json_from_strv(&warnings));
}

static int request_unbook(const struct request *request, json_t **ret, struct error *err)
{
    AUTO_FREE char *key = NULL;
    AUTO(stored_booking_free) struct stored_booking earlier = { 0 };
    struct entry *entry;
    if (read_key(request, "unbook", &key, err) < 0)
        return error_result(err);
    if (store_find_booking(daemon_store(request->daemon), key, &earlier)) {
        *ret = cancelled_json(request, earlier.booking.name);
        return 0;
    }
    if (find_named(request, &entry, err) < 0)
        return error_result(err);
    const struct booking *booking = &entry->stored.booking;
    if (!caller_controls(request->caller, booking->made_by))
        return error_set(err, EPERM, "%s is not yours to cancel; ask %s or an administrator",
                         booking->name, booking->maker);
    *ret = cancelled_json(request, booking->name);
    bookings_cancel(bookings_of(request->daemon), entry, key);
    return 0;
}

static void load(void *bookings, struct stored_booking *stored)
{
    if (!stored->cancelled_at)
        stored_booking_list_periods(stored, clock_wall_ms());
    if (stored->booking.n_periods)
        keep(bookings, stored);
    stored_booking_free(stored);
}

static void *create(struct daemon *daemon)
{
    struct bookings *bookings = xmalloc(sizeof *bookings);
    *bookings = (struct bookings){ daemon, .timer = timer_new(daemon_loop(daemon), NULL, NULL) };
    store_each_booking(daemon_store(daemon), clock_wall_ms(), load, bookings);
    maintenance_update(bookings, clock_wall_ms()); /* before any card is opened */
    return bookings;
}

/* The cards may be others. */
static void configure(void *context, const json_t *resolved)
{
    (void)resolved;
    ((struct bookings *)context)->due_at = 0;
}

static void start(void *context)
{
    struct bookings *bookings = context;
    MAP_FOREACH(struct entry, entry, &bookings->entries)
        rebook(bookings, entry);
    drains_recall_origins(bookings->daemon);
}

static void destroy(void *context)
{
    struct bookings *bookings = context;
    members_drop_look_ups(bookings);
    MAP_FOREACH(struct entry, entry, &bookings->entries)
        forget(bookings, entry);
    timer_free(bookings->timer);
    free(bookings);
}

const struct service bookings_service = {
    .name = "bookings",
    .operations = OPERATIONS(
        { "book", request_book, .checks_own_params = true },
        { "unbook", request_unbook, .params = { "name", "key" } },
        { "bookings", request_list, { "name" }, .for_onlookers = true, .in_outage = true }),
    .create = create,
    .destroy = destroy,
    .configure = configure,
    .start = start,
    .before_pass = before_pass,
};
