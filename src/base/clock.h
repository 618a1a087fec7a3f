/* clock.h - the two clocks, in milliseconds, and timestamps as text. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/time.h>

#include "base/text/units.h"

/* Since 1970; for records. It can step either way. */
int64_t clock_wall_ms(void);

/* Never steps; for limits and deadlines. */
int64_t clock_steady_ms(void);
/* The same, for timing what takes less. */
double clock_steady_seconds(void);

/* When the machine started, by the wall clock. It changes only when that steps, and by as much. */
int64_t clock_boot_wall_ms(void);

/* A timeout for poll() that ends at a time on the steady clock. */
int clock_timeout_until(int64_t deadline_ms);

void clock_sleep_ms(int64_t ms);

static inline struct timeval clock_timeval(int64_t ms)
{
    return (struct timeval){ ms / SECOND_MS, ms % SECOND_MS * 1000 };
}

/* "2026-03-01T09:00:00.120Z" and back. */
struct short_text format_timestamp(int64_t wall_ms);
bool parse_timestamp(const char *text, int64_t *ret_wall_ms);

/* A moment as parse_moment() reads it when looking back, the start of what parse_time_range()
 * reads, or "all" for 0. */
int parse_since(const char *text, int64_t now, int64_t *ret_wall_ms, struct error *err);
