/* moment.h - dates and times as people type them, in the local time zone.
 *
 *   a span    +2h, now+2h, in 2h;  -2h, now-2h, 2h ago;  2h, which goes the way that is looked; now
 *   a day     2027-03-01, 2027/03/01, 1 Mar 2027, March 1, today, tomorrow, yesterday, tue
 *   a time    9:00, 21:00:30, 9pm, 9:30 am, noon;  midnight, but not with a day
 *   a zone    Z, UTC, +02:00, -0500, after a time
 *
 * A day and a time may come in either order, or with a T between them. A day alone is its start.
 * What is left out makes it the nearest such moment, the way that is looked. */
#pragma once

#include <stdint.h>

#include "base/text/units.h"

enum looking { LOOKING_BACK = -1, LOOKING_AHEAD = 1 };

/* Times are in ms since 1970. Looking ahead, it refuses a moment that is over a minute past, and
 * one that daylight saving skips or repeats. Looking back it takes the earlier reading of those,
 * and 1:30:00 is a span. Fails with EINVAL. */
int parse_moment(const char *text, int64_t now, enum looking looking, int64_t *ret,
                 struct error *err);

/* For the end of what begins at `start`: "17:00" or "fri" is the next after that, while "+2h" and
 * "tomorrow" go by `now`. The result may be before either. */
int parse_moment_after(const char *text, int64_t now, int64_t start, int64_t *ret,
                       struct error *err);

/* The same time of day, so many days on. If the clocks skip it, it is as much later as they skip,
 * so 2:30 becomes 3:30. If it comes twice, it is the first. */
int64_t moment_add_days(int64_t at, int64_t days);

/* "Tue 2027-01-05 09:00 CET". It names the zone, since the reader's may be another. */
struct short_text format_moment(int64_t at);

/* "Tue 2027-01-05 09:00 to 12:00 CET". */
struct period_text {
    char text[144];
} format_period(int64_t from, int64_t until);
