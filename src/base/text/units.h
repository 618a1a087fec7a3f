/* units.h - sizes, spans and counts as people type and read them.
 *
 * Parsers ignore letter case and surrounding spaces, never depend on the locale, and fail with
 * EINVAL and a message that quotes the text and shows a right form. */
#pragma once

#include <stdint.h>

#include "base/error.h"

#define KIB (INT64_C(1) << 10)
#define MIB (INT64_C(1) << 20)
#define GIB (INT64_C(1) << 30)
#define TIB (INT64_C(1) << 40)

#define SECOND_MS INT64_C(1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)

#define NEVER INT64_MAX /* as a time */

/* Far above real use, and low enough that sums over a whole machine cannot overflow. */
#define SIZE_LIMIT (1024 * TIB)
#define SPAN_LIMIT_MS (3650 * DAY_MS)
#define CPU_LIMIT_MILLI INT64_C(1000000000)

/* "4800M", "8g", "1.5 GiB", "512B": always binary. A bare number other than 0 is refused. */
int parse_size(const char *text, int64_t *ret_bytes, struct error *err);

/* "90s", "1h30m", "2d", "250ms", "1:30:00", "2-12:00:00". A bare number other than 0, and "1:30",
 * are refused. */
int parse_span(const char *text, int64_t *ret_ms, struct error *err);

/* "2", "0.5", "500m". */
int parse_cpus(const char *text, int64_t *ret_milli, struct error *err);

/* A plain decimal number times `scale`, rounded down, up to `max`: ("0.25", 1000) gives 250. */
int parse_decimal(const char *text, int64_t scale, int64_t max, int64_t *ret, struct error *err);

int parse_integer(const char *text, int64_t min, int64_t max, int64_t *ret, struct error *err);

/* Returned by value, so that format_size(n).text can be an argument of printf. */
struct short_text {
    char text[40];
};

PRINTF_LIKE(1, 2) struct short_text format_short(const char *fmt, ...);
struct short_text format_integer(int64_t number);
struct short_text format_size(int64_t bytes);       /* "4.7G": short, rounded */
struct short_text format_size_exact(int64_t bytes); /* "4800M": parses back to the same */
struct short_text format_span(int64_t ms);          /* "1h30m": the two largest units */
struct short_text format_span_exact(int64_t ms);    /* "1h30m5s": parses back to the same */
struct short_text format_milli(int64_t milli);      /* "0.5", "2" */
struct short_text format_percent(double fraction);  /* "19%" */

/* The "s" of a plural. */
static inline const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}
