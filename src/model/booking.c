/* What a booking may ask for, and when it is in force. */
#include "model/booking.h"

void booking_list_periods(struct booking *booking, int64_t now, add_days_fn *add_days)
{
    const struct period first = booking->first;
    booking->n_periods = 0;
    if (booking->repeat == REPEAT_NEVER) {
        if (first.until > now)
            APPEND(booking->periods, booking->n_periods) = first;
        return;
    }
    int step = booking->repeat == REPEAT_DAILY ? 1 : 7;
    int days = step * (int)MAX(0, (now - first.until) / (step * DAY_MS) - 1);
    for (int64_t from = add_days(first.from, days, booking->zone), next;
         from < now + BOOKING_LISTED_MS; from = next) {
        next = add_days(first.from, days += step, booking->zone);
        int64_t until = MIN(from + (first.until - first.from), next);
        if (until > now)
            APPEND(booking->periods, booking->n_periods) = (struct period){ from, until };
    }
}

const struct period *booking_period_at(const struct booking *booking, int64_t at)
{
    size_t low = 0, high = booking->n_periods;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (booking->periods[middle].until <= at)
            low = middle + 1;
        else
            high = middle;
    }
    return low < booking->n_periods ? &booking->periods[low] : NULL;
}

static const char *option_that_is_not_room(const struct needs *needs)
{
    return needs->cpu_limit_milli   ? "cpu-limit"
           : needs->exclusive_cores ? "exclusive-cores"
           : needs->mem_limit       ? "mem-limit"
           : needs->preemption      ? "preemptible or --no-preempt"
           : needs->booking         ? "booking"
           : needs->time_ms         ? "time"
           : needs->engine          ? "on"
                                    : NULL;
}

int booking_complete_needs(struct needs *needs, const struct needs_defaults *defaults,
                           struct error *err)
{
    const char *option = option_that_is_not_room(needs);
    if (option)
        return error_set(err, EINVAL, "--%s cannot be booked; give it to the booking's jobs",
                         option);
    if (needs_complete(needs, defaults, err) < 0)
        return error_result(err);
    needs->time_ms = 0;
    /* Each card may go to a job of its own. */
    if (!needs->cpus_given && !defaults->cpu_milli_per_gpu)
        needs->cpu_milli *= MAX(needs->gpus, 1);
    if (!needs->mem_limit && !defaults->mem_per_gpu)
        needs->mem *= MAX(needs->gpus, 1);
    return 0;
}

void booking_copy(struct booking *to, const struct booking *from)
{
    *to = *from;
    to->name = xstrdup(from->name);
    to->maker = xstrdup(from->maker);
    to->reason = xstrdup(from->reason);
    to->zone = xstrdup(from->zone);
    to->part = (struct drain){ .kind = from->part.kind, .name = xstrdup(from->part.name) };
    needs_copy(&to->needs, &from->needs);
    to->members = (struct strv){ 0 };
    for (size_t i = 0; i < from->members.count; i++)
        strv_add(&to->members, from->members.items[i]);
    to->periods = NULL;
    to->n_periods = 0;
    for (size_t i = 0; i < from->n_periods; i++)
        APPEND(to->periods, to->n_periods) = from->periods[i];
}

void booking_free(struct booking *booking)
{
    free(booking->name);
    free(booking->maker);
    free(booking->reason);
    free(booking->zone);
    free(booking->part.name);
    needs_free(&booking->needs);
    strv_free(&booking->members);
    free(booking->periods);
    *booking = (struct booking){ 0 };
}
