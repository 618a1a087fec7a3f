/* From a request to a new booking, or to maintenance. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/os/crash.h"
#include "base/os/zone.h"
#include "base/text/escape.h"
#include "daemon/services/bookings/private.h"

enum { MEMBERS_MAX = 1000, MEMBER_MAX_BYTES = 256 };

#define MAINTENANCE_PREFIX "maintenance-"

/* A member that is missing or null leaves *ret untouched. */
static int read_time(const json_t *params, const char *key, int64_t *ret, struct error *err)
{
    const json_t *value = json_object_get(params, key);
    if (!value || json_is_null(value) || parse_timestamp(json_string_value(value) ?: "", ret))
        return 0;
    return error_set(err, EINVAL, "'%s' must be a time such as 2027-03-01T09:00:00.000Z", key);
}

static int read_period(const json_t *params, int64_t now, struct period *ret, struct error *err)
{
    int64_t length = 0;
    *ret = (struct period){ now, NEVER };
    if (read_time(params, "from", &ret->from, err) < 0 ||
        read_time(params, "until", &ret->until, err) < 0 ||
        json_read_scaled(params, "seconds", SECOND_MS, 1, SPAN_LIMIT_MS, &length, err) < 0)
        return error_result(err);
    if (length && ret->until != NEVER)
        return error_set(err, EINVAL, "'seconds' and 'until' both say when it ends; drop one");
    ret->until = length ? ret->from + length : ret->until;
    if (ret->until <= ret->from)
        return error_set(err, EINVAL,
                         "it would begin on %s, but end on %s; give a later --until, or --for",
                         format_moment(ret->from).text, format_moment(ret->until).text);
    if (ret->until - ret->from < SECOND_MS)
        return error_set(err, EINVAL, "it would last under a second; give a longer --for");
    /* As in parse_moment(), a minute that has only begun is not past; and the client took time. */
    if (ret->from + 2 * MINUTE_MS < now || ret->until <= now)
        return error_set(err, EINVAL, "%s is past; give a time to come, such as +2h",
                         format_moment(ret->from).text);
    if (ret->from > now + BOOKING_AHEAD_MAX_MS)
        return error_set(err, EINVAL, "%s is over %s ahead; check the year, or book it later",
                         format_moment(ret->from).text, format_span(BOOKING_AHEAD_MAX_MS).text);
    if (ret->until != NEVER && ret->until - ret->from > BOOKING_AHEAD_MAX_MS)
        return error_set(err, EINVAL, "it would last %s, and the most is %s; shorten it",
                         format_span(ret->until - ret->from).text,
                         format_span(BOOKING_AHEAD_MAX_MS).text);
    return 0;
}

static int read_repeat(const json_t *params, struct stored_booking *stored, struct error *err)
{
    enum { EVERY_MAX_BYTES = 60 };
    struct booking *it = &stored->booking;
    AUTO_FREE char *every = NULL;
    if (json_read_text(params, "every", EVERY_MAX_BYTES, &every, err) < 0 ||
        json_read_text(params, "zone", ZONE_MAX_BYTES, &it->zone, err) < 0 ||
        zone_check(it->zone, err) < 0 ||
        read_time(params, "repeat_until", &stored->repeat_until, err) < 0)
        return error_result(err);
    if (!every)
        return it->zone || stored->repeat_until != NEVER
                   ? error_set(err, EINVAL, "'zone' and 'repeat_until' need 'every'")
                   : 0;
    if (strcasecmp(every, "day") != 0 && strcasecmp(every, "week") != 0)
        return error_set(err, EINVAL, "--every takes day or week, not '%s'", every);
    it->repeat = strcasecmp(every, "day") == 0 ? REPEAT_DAILY : REPEAT_WEEKLY;
    if (it->first.until - it->first.from >= (it->repeat == REPEAT_DAILY ? 1 : 7) * DAY_MS)
        return error_set(err, EINVAL,
                         "it lasts %s, so each time would run into the next; give a shorter --for, "
                         "and --until then ends the repeats",
                         format_span(it->first.until - it->first.from).text);
    if (stored->repeat_until <= it->first.from)
        return error_set(err, EINVAL,
                         "the repeats would end before it begins; give a later --until");
    return 0;
}

int read_reason(const struct request *request, char **ret, struct error *err)
{
    if (json_read_text(request->params, "reason", REASON_TEXT_MAX_BYTES, ret, err) < 0)
        return error_result(err);
    AUTO_FREE char *shown = escape_text(*ret ?: "");
    if (*ret && (!**ret || strcmp(shown, *ret) != 0))
        return error_set(err, EINVAL, "--reason must be one line of text, as in 'new driver'");
    return 0;
}

/* What bookings and maintenance have in common. */
static int read_common(const struct request *request, struct stored_booking *ret, struct error *err)
{
    struct booking *it = &ret->booking;
    ret->id = store_next_booking_id(daemon_store(request->daemon));
    ret->repeat_until = NEVER;
    it->made_by = request->caller.uid;
    it->made_at = clock_wall_ms();
    it->maker = account_name(request->daemon, it->made_by);
    if (map_count(&bookings_of(request->daemon)->entries) >= BOOKINGS_MAX)
        return error_set(err, ERANGE, "there are %d bookings, which is the most; cancel some",
                         BOOKINGS_MAX);
    return read_period(request->params, it->made_at, &it->first, err)
               ?: read_reason(request, &it->reason, err);
}

static int check_name(const struct bookings *bookings, const char *name, struct error *err)
{
    bool is_plain = isalnum((unsigned char)*name);
    for (const char *at = name; *at; at++)
        is_plain &= isalnum((unsigned char)*at) || strchr("-_.", *at);
    if (!is_plain)
        return error_set(err, EINVAL,
                         "'%s' cannot be a booking's name; use letters and digits, with - _ or . "
                         "between them",
                         name);
    if (strncasecmp(name, MAINTENANCE_PREFIX, strlen(MAINTENANCE_PREFIX)) == 0)
        return error_set(err, EINVAL,
                         "names like '%s' are for maintenance; plan that with `tessel drain "
                         "--from WHEN`, or choose another",
                         name);
    const struct entry *other = bookings_find(bookings, name);
    if (other)
        return error_set(err, EEXIST,
                         "%s has already booked the name %s; choose another, or first run "
                         "`tessel book %s --cancel`",
                         other->stored.booking.maker, other->stored.booking.name, name);
    return 0;
}

static int read_members(const json_t *params, struct strv *ret, struct error *err)
{
    if (json_read_strv(params, "users", MEMBERS_MAX, MEMBER_MAX_BYTES, ret, err) < 0)
        return error_result(err);
    for (size_t i = 0; i < ret->count; i++)
        if (!ret->items[i][*ret->items[i] == '@'])
            return error_set(err, EINVAL, "--users has an empty name; write it like u1,@students");
    return 0;
}

static int read_needs(const struct request *request, struct needs *ret, struct error *err)
{
    const struct config *config = daemon_config(request->daemon);
    const json_t *json = json_object_get(request->params, "needs");
    if (json && !json_is_null(json) && needs_from_json(json, ret, err) < 0)
        return error_result(err);
    bool has_room = ret->cpu_milli || ret->mem || ret->gpus || ret->scratch || ret->n_uses ||
                    needs_share(ret) || card_filter_is_set(&ret->filter);
    if (ret->time_ms)
        return error_set(err, EINVAL, "--time is for a job; a booking's length is --for");
    if (config_check_gpu_names(config, ret->filter.where, false, err) < 0 ||
        booking_complete_needs(ret, &config->defaults, err) < 0)
        return error_result(err);
    return has_room ? 0
                    : error_set(err, EINVAL,
                                "say what to book, as in -g 4 or -c 16 -m 64G; to keep everybody "
                                "off the machine, use `tessel drain --from WHEN`");
}

static int read_booking(const struct request *request, struct stored_booking *ret,
                        struct error *err)
{
    static const char *const keys[] = { "name", "needs", "from",   "until", "seconds",      "every",
                                        "zone", "users", "reason", "key",   "repeat_until", NULL };
    struct booking *it = &ret->booking;
    if (json_check_keys(request->params, keys, err) < 0 || rights_check_caller(request, err) < 0 ||
        json_read_text(request->params, "name", BOOKING_NAME_MAX_BYTES, &it->name, err) < 0 ||
        check_name(bookings_of(request->daemon), it->name ?: "", err) < 0 ||
        read_needs(request, &it->needs, err) < 0 || read_common(request, ret, err) < 0)
        return error_result(err);
    if (it->first.until == NEVER)
        return error_set(err, EINVAL, "say how long it lasts, as in --for 3h or --until 17:00");
    if (read_repeat(request->params, ret, err) < 0 ||
        read_members(request->params, &it->members, err) < 0)
        return error_result(err);
    return rights_settle_project(request, &it->needs, err);
}

/* A job keeps the name of a booking that is over, and would enter the next one of that name. */
static int check_leftovers(const struct request *request, const struct stored_booking *stored,
                           struct error *err)
{
    struct store *store = daemon_store(request->daemon);
    AUTO(ids_free) struct ids jobs = { 0 };
    store_select_in_booking(store, stored->booking.name, &jobs);
    for (size_t i = 0; i < jobs.count; i++) {
        AUTO(job_record_free) struct job_record job;
        if (!store_load_job(store, jobs.items[i], JOB_FOR_LAUNCH, &job))
            continue;
        struct identity bare = { (uid_t)job.submitter.uid, .gid = (gid_t)-1 };
        if (!members_have(stored, job.submitter.identity ?: &bare))
            return error_set(err, EEXIST,
                             "job %" PRId64 " of %s was for an earlier booking called %s, and "
                             "would enter this one; choose another name, or add them to --users",
                             job.id, job.submitter.user, stored->booking.name);
    }
    return 0;
}

static int explain_clash(struct daemon *daemon, const struct booking *booking, struct error *err)
{
    struct booking_view other;
    if (!sched_find_clash(daemon_sched(daemon), booking, &other))
        return error_set(err, ERANGE, "%s", err->text);
    bool is_endless = other.period.until == NEVER;
    return error_set(err, ERANGE,
                     "it clashes with %s, which %s has for %s%s%s%s; choose another time%s. "
                     "`tessel book` lists what is booked",
                     other.booking->name, other.booking->maker,
                     is_endless ? format_moment(other.period.from).text
                                : format_period(other.period.from, other.period.until).text,
                     is_endless ? " on" : "", other.booking->reason ? ": " : "",
                     other.booking->reason ?: "",
                     other.booking->maintenance ? "" : ", or book less");
}

static json_t *made_json(struct daemon *daemon, const struct stored_booking *stored)
{
    json_t *result = booking_json(daemon, stored);
    warnings_add(daemon, stored->booking.name, result);
    return result;
}

/* Takes what *stored holds, unless it fails. */
static int make(const struct request *request, struct stored_booking *stored, const char *key,
                json_t **ret, struct error *err)
{
    struct daemon *daemon = request->daemon;
    const struct booking *booking = &stored->booking;
    stored_booking_list_periods(stored, booking->made_at);
    int result = daemon_apply(daemon, &(struct sched_event){ EVENT_BOOK, .booking = booking }, err);
    if (result < 0)
        return result == -EBUSY ? explain_clash(daemon, booking, err) : result;
    if (rights_check_placed(request, booking->name, err) < 0) {
        daemon_tell(daemon, (struct sched_event){ EVENT_UNBOOK, .name = booking->name });
        return error_result(err);
    }
    *ret = made_json(daemon, &bookings_add(bookings_of(daemon), stored, key)->stored);
    crash_point("booking-decided");
    return 0;
}

/* Sets *ret if the request has been carried out before. */
static int find_repeat(const struct request *request, char **ret_key, json_t **ret,
                       struct error *err)
{
    AUTO(stored_booking_free) struct stored_booking earlier = { 0 };
    if (read_key(request, "book", ret_key, err) < 0)
        return error_result(err);
    if (!store_find_booking(daemon_store(request->daemon), *ret_key, &earlier))
        return 0;
    const struct entry *entry = bookings_find(bookings_of(request->daemon), earlier.booking.name);
    if (!entry || entry->stored.id != earlier.id)
        return error_set(err, ENOENT, "%s was booked, and has already ended or been cancelled",
                         earlier.booking.name);
    *ret = made_json(request->daemon, &entry->stored);
    return 0;
}

/* Called again with `numbers` once its members have been looked up, since much may have changed. */
static int book(const struct request *request, const json_t *numbers, json_t **ret,
                struct error *err)
{
    AUTO(stored_booking_free) struct stored_booking stored = { 0 };
    AUTO_FREE char *key = NULL;
    struct strv *members = &stored.booking.members;
    *ret = NULL;
    if (find_repeat(request, &key, ret, err) < 0 ||
        (!*ret && read_booking(request, &stored, err) < 0))
        return error_result(err);
    if (*ret)
        return 0;
    if (members->count && !numbers)
        return request_check_unattached(request, "book for others", err)
                   ?: members_look_up(request, members, book);
    JSON_FOREACH(number, numbers)
        APPEND(stored.numbers.items, stored.numbers.count) = json_integer_value(number);
    if (!members->count) {
        strv_add(members, stored.booking.maker);
        APPEND(stored.numbers.items, stored.numbers.count) = request->caller.uid;
    }
    return check_leftovers(request, &stored, err) ?: make(request, &stored, key, ret, err);
}

int request_book(const struct request *request, json_t **ret, struct error *err)
{
    return book(request, NULL, ret, err);
}

bool maintenance_is_asked(const struct request *request)
{
    return json_object_get(request->params, "from") || json_object_get(request->params, "until") ||
           json_object_get(request->params, "seconds");
}

int maintenance_plan(const struct request *request, const struct drain *part, json_t **ret,
                     struct error *err)
{
    AUTO(stored_booking_free) struct stored_booking stored = { 0 };
    AUTO_FREE char *key = NULL;
    *ret = NULL;
    if (find_repeat(request, &key, ret, err) < 0 ||
        (!*ret && read_common(request, &stored, err) < 0))
        return error_result(err);
    if (*ret)
        return 0;
    stored.booking.name = xasprintf(MAINTENANCE_PREFIX "%" PRId64, stored.id);
    stored.booking.maintenance = true;
    stored.booking.part = (struct drain){ part->kind, .name = xstrdup(part->name) };
    return make(request, &stored, key, ret, err);
}
