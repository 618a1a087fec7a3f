#include "base/time_unit.h"

#include <time.h>

const char *const time_unit_names[TIME_UNITS + 1] = { "day", "week", "month", "quarter", "year" };

static struct tm local_time(int64_t at)
{
    struct tm local;
    return *localtime_r(&(time_t){ at / SECOND_MS }, &local);
}

/* The first second at which clocks show that day. It is searched for, since mktime() has no good
 * answer where they skip or repeat midnight. */
static int64_t start_of(struct tm day)
{
    day.tm_hour = day.tm_min = day.tm_sec = 0;
    int64_t shown = timegm(&day), low = shown - DAY_MS / SECOND_MS,
            high = shown + DAY_MS / SECOND_MS;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (middle + local_time(middle * SECOND_MS).tm_gmtoff < shown)
            low = middle + 1;
        else
            high = middle;
    }
    return low * SECOND_MS;
}

struct time_range time_unit_around(enum time_unit unit, int64_t at)
{
    static const struct {
        int days, months;
    } lengths[TIME_UNITS] = { { 1, 0 }, { 7, 0 }, { 0, 1 }, { 0, 3 }, { 0, 12 } };
    int days = lengths[unit].days, months = lengths[unit].months;
    struct tm day = local_time(at);
    day.tm_mday = days ? day.tm_mday - (day.tm_wday + 6) % days : 1;
    day.tm_mon -= months ? day.tm_mon % months : 0;
    struct time_range found = { .until = start_of(day) };
    do { /* twice only where clocks have gone back over midnight */
        day.tm_mday += days;
        day.tm_mon += months;
        found = (struct time_range){ found.until, start_of(day) };
    } while (found.until <= at);
    return found;
}

static struct short_text format_local(const char *format, int64_t at)
{
    struct short_text out;
    struct tm local = local_time(at);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
    strftime(out.text, sizeof out.text, format, &local);
#pragma GCC diagnostic pop
    return out;
}

struct short_text time_unit_label(enum time_unit unit, int64_t at)
{
    static const char *const formats[TIME_UNITS] = { "%F", "%G-W%V", "%Y-%m", "%Y", "%Y" };
    struct short_text label = format_local(formats[unit], at);
    return unit == UNIT_QUARTER ? format_short("%s-Q%d", label.text, local_time(at).tm_mon / 3 + 1)
                                : label;
}

struct short_text format_local_time(int64_t at)
{
    return format_local(local_time(at).tm_sec ? "%F %T %Z" : "%F %R %Z", at);
}
