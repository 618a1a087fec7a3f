/* time_unit.h - days, weeks, months, quarters and years, by the local clock. Times are in ms. */
#pragma once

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

/* "2026-11-01 00:00 CET". */
struct short_text format_local_time(int64_t at);
