/* Letting a job into a booking, and telling its owner what the calendar means for it. */
#include <inttypes.h>

#include "daemon/services/bookings/private.h"

static int check_entry(const struct request *request, const struct entry *entry, const char *name,
                       struct error *err)
{
    if (!entry)
        return bookings_refuse_unknown(bookings_of(request->daemon), name, err);
    const struct booking *booking = &entry->stored.booking;
    if (booking->maintenance)
        return error_set(err, EPERM, "%s is kept free of all jobs; leave out --booking",
                         booking->name);
    if (!request->caller.admin &&
        !members_have(&entry->stored, connection_identity(request->connection)))
        return error_set(err, EPERM,
                         "the booking %s is not for you; ask %s, who made it, or leave out "
                         "--booking",
                         booking->name, booking->maker);
    return 0;
}

int bookings_admit(const struct request *request, struct needs *needs, struct error *err)
{
    if (!needs->booking)
        return 0;
    if (needs_are_remote(needs))
        return error_set(err, EINVAL,
                         "a booking is room on this machine, not on %s; drop --booking or --on",
                         needs->engine);
    const struct entry *entry = bookings_find(bookings_of(request->daemon), needs->booking);
    int result = check_entry(request, entry, needs->booking, err);
    if (result < 0 && json_get_string(json_object_get(request->params, "needs"), "booking"))
        return result;
    free(needs->booking);
    needs->booking = result < 0 ? NULL : xstrdup(entry->stored.booking.name);
    return 0;
}

static void warn_of_time(const struct booking *booking, struct strv *out)
{
    int64_t now = clock_wall_ms();
    const struct period *period = booking_period_at(booking, now);
    if (period && period->from > now)
        strv_add_owned(out, xasprintf("the booking %s is for %s", booking->name,
                                      format_period(period->from, period->until).text));
}

void bookings_warn_of_cut(const struct daemon *daemon, int64_t id, struct strv *out)
{
    if (sched_may_be_cut(daemon_sched(daemon), id))
        strv_add_owned(out, xasprintf("with no time limit shorter than the booking %s, a job is "
                                      "stopped where it would overlap other booked room or "
                                      "maintenance, or outlast the booking beyond your limits; "
                                      "`tessel why` says when",
                                      sched_needs(daemon_sched(daemon), id)->booking));
}

void bookings_warn(const struct request *request, int64_t last_id, struct strv *out)
{
    const struct daemon *daemon = request->daemon;
    const struct sched *sched = daemon_sched(daemon);
    const struct needs *needs = sched_needs(sched, last_id);
    if (!needs || (!map_count(&bookings_of(daemon)->entries) && !daemon_drains(daemon)->count))
        return;
    const struct entry *entry = bookings_find(bookings_of(daemon), needs->booking ?: "");
    if (entry)
        warn_of_time(&entry->stored.booking, out);
    bookings_warn_of_cut(daemon, last_id, out);
    int64_t now = clock_wall_ms();
    enum reason_code code = sched_reason_code(sched, last_id, now);
    if (code != REASON_BOOKED && code != REASON_DRAINED)
        return;
    struct reason reason;
    sched_explain(sched, last_id, now, &reason);
    strv_add_owned(out, xasprintf("job %" PRId64 " %s", last_id, reason.text));
}
