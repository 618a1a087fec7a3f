/* booking.h - room that is kept for some people, or for nobody, over a stretch of time. */
#pragma once

#include "base/text/strv.h"
#include "model/drain.h"
#include "model/needs.h"

enum { BOOKINGS_MAX = 10000, BOOKING_NAME_MAX_BYTES = 64 };

/* A booking begins within the first span, and a repeating one is listed over the second. So any two
 * that will ever clash do so in what is listed. */
#define BOOKING_AHEAD_MAX_MS (366 * DAY_MS)
#define BOOKING_LISTED_MS (400 * DAY_MS)

enum booking_repeat { REPEAT_NEVER, REPEAT_DAILY, REPEAT_WEEKLY };

/* Wall clock, ms. It includes `from`, but not `until`, which may be NEVER. */
struct period {
    int64_t from, until;
};

struct booking {
    char *name;
    int64_t made_by, made_at;
    char *maker;  /* the name of `made_by` */
    char *reason; /* may be NULL */

    /* Maintenance takes the whole of `part`, for nobody. Any other booking takes `needs`. */
    bool maintenance;
    struct drain part;
    struct needs needs;
    struct strv members; /* users, and groups after '@' */

    struct period first;
    enum booking_repeat repeat; /* at the same local time */
    char *zone;                 /* of that time; may be NULL */

    /* All that the scheduler knows of its times: in order, and none overlaps the next. */
    struct period *periods;
    size_t n_periods;
};

/* The same local time so many days later. */
typedef int64_t add_days_fn(int64_t at, int days, const char *zone);

/* Sets `periods` to those that have not ended by `now`, as far as BOOKING_LISTED_MS from then. */
void booking_list_periods(struct booking *booking, int64_t now, add_days_fn *add_days);
/* The one that is under way at that time, or else the next; NULL if all are over. */
const struct period *booking_period_at(const struct booking *booking, int64_t at);

/* As needs_complete(), for a booking. It refuses what is not room, and keeps a CPU for each card. */
int booking_complete_needs(struct needs *needs, const struct needs_defaults *defaults,
                           struct error *err);

void booking_copy(struct booking *to, const struct booking *from);
void booking_free(struct booking *booking);
