#include "base/time_unit.h"

#include <strings.h>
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

struct short_text time_unit_label(enum time_unit unit, int64_t at)
{
    static const char *const formats[TIME_UNITS] = { "%F", "%G-W%V", "%Y-%m", "%Y", "%Y" };
    struct short_text label;
    struct tm local = local_time(at);
    strftime(label.text, sizeof label.text, formats[unit], &local);
    return unit == UNIT_QUARTER ? format_short("%s-Q%d", label.text, local.tm_mon / 3 + 1) : label;
}

static bool is_written_as(const char *text, const char *format, struct tm *ret)
{
    *ret = (struct tm){ .tm_year = 70, .tm_mday = 1 };
    const char *rest = strptime(text, format, ret);
    return rest && !*rest && ret->tm_year >= 70;
}

static bool read_relative(const char *text, int64_t now, struct time_range *ret)
{
    bool is_last = strncasecmp(text, "last ", 5) == 0;
    for (enum time_unit unit = 0; unit < TIME_UNITS; unit++)
        if ((is_last || strncasecmp(text, "this ", 5) == 0) &&
            strcasecmp(text + 5, time_unit_names[unit]) == 0) {
            *ret = time_unit_around(unit, time_unit_around(unit, now).since - is_last);
            return true;
        }
    return false;
}

bool parse_time_range(const char *text, int64_t now, int64_t earliest, struct time_range *ret)
{
    struct tm day;
    enum time_unit unit = UNIT_MONTH;
    if (is_written_as(text, "%b", &day)) {
        day.tm_year = local_time(earliest ?: now).tm_year;
        day.tm_year += earliest ? start_of(day) < earliest : -(start_of(day) > now);
    } else if ((is_written_as(text, "%Y-Q%m", &day) || is_written_as(text, "%Y-q%m", &day)) &&
               day.tm_mon < 4) {
        day.tm_mon *= 3;
        unit = UNIT_QUARTER;
    } else if (is_written_as(text, "%Y", &day)) {
        unit = UNIT_YEAR;
    } else if (!is_written_as(text, "%Y-%m", &day) && !is_written_as(text, "%b %Y", &day)) {
        return read_relative(text, now, ret);
    }
    *ret = time_unit_around(unit, start_of(day));
    return true;
}
