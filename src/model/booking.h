/* booking.h - room that is kept for some people, or for nobody, over a stretch of time. */
#pragma once

#include "base/text/strv.h"
#include "model/drain.h"
#include "model/needs.h"

enum { BOOKINGS_MAX = 10000, BOOKING_NAME_MAX_BYTES = 64 };

enum booking_repeat { REPEAT_NEVER, REPEAT_DAILY, REPEAT_WEEKLY };

/* Wall clock, ms. It includes `from`, but not `until`, which may be NEVER. */
struct period {
    int64_t from, until;
};

struct booking {
    char *name;
    int64_t made_by, made_at;
    char *reason; /* may be NULL */

    /* Maintenance takes the whole of `part`, for nobody. Any other booking takes `needs`. */
    bool maintenance;
    struct drain part;
    struct needs needs;
    struct strv members; /* users, and groups after '@' */

    struct period first;
    enum booking_repeat repeat; /* at the same local time */
};
