/* time_unit.h - days, weeks, months, quarters and years, by the local clock. Times are in ms. */
#pragma once

#include <stdbool.h>

#include "base/text/units.h"

/* A week begins on Monday. */
enum time_unit { UNIT_DAY, UNIT_WEEK, UNIT_MONTH, UNIT_QUARTER, UNIT_YEAR, TIME_UNITS };

/* "day" and so on, and then NULL. */
extern const char *const time_unit_names[TIME_UNITS + 1];

/* Up to `until`, but not including it. */
struct time_range {
    int64_t since, until;
};

/* The one that holds this moment. */
struct time_range time_unit_around(enum time_unit unit, int64_t at);

/* "2026-11-02", "2026-W45", "2026-11", "2026-Q4" or "2026", which sort in order of time. */
struct short_text time_unit_label(enum time_unit unit, int64_t at);

/* Reads a month, a quarter or a year: 2026-11, nov, Nov 2026, 2026-Q4, 2026, this month, last week.
 * A month with no year is the latest that has begun; or, unless `earliest` is 0, the first that
 * begins then or later. False if the text is none of those. */
bool parse_time_range(const char *text, int64_t now, int64_t earliest, struct time_range *ret);
