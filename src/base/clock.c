#include "base/clock.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "base/text/moment.h"
#include "base/time_unit.h"

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND_MS + now.tv_nsec / 1000000;
}

int64_t clock_wall_ms(void)
{
    return read_clock(CLOCK_REALTIME);
}

int64_t clock_steady_ms(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

int64_t clock_boot_wall_ms(void)
{
    for (;;) {
        int64_t up = read_clock(CLOCK_BOOTTIME), wall = clock_wall_ms();
        if (read_clock(CLOCK_BOOTTIME) - up <= 1) /* or this process was held up in between */
            return wall - up;
    }
}

double clock_steady_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int clock_timeout_until(int64_t deadline_ms)
{
    int64_t left = deadline_ms - clock_steady_ms();
    return left < 0 ? 0 : (int)MIN(left, INT_MAX);
}

void clock_sleep_ms(int64_t ms)
{
    struct timespec span = { ms / SECOND_MS, ms % SECOND_MS * 1000000 };
    nanosleep(&span, NULL);
}

struct short_text format_timestamp(int64_t wall_ms)
{
    struct short_text out;
    struct tm parts;
    time_t seconds = wall_ms / SECOND_MS;
    size_t length = strftime(out.text, sizeof out.text, "%FT%T", gmtime_r(&seconds, &parts));
    snprintf(out.text + length, sizeof out.text - length, ".%03dZ", (int)(wall_ms % SECOND_MS));
    return out;
}

bool parse_timestamp(const char *text, int64_t *ret_wall_ms)
{
    struct tm parts = { 0 };
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (!rest)
        return false;
    /* Other programs write fewer digits than three, or more, or none. */
    rest += *rest == '.';
    int64_t ms = 0;
    for (int64_t worth = 100; worth && isdigit((unsigned char)*rest); worth /= 10)
        ms += worth * (*rest++ - '0');
    *ret_wall_ms = MAX(0, timegm(&parts) * SECOND_MS + ms);
    return true;
}

int parse_since(const char *text, int64_t now, int64_t *ret_wall_ms, struct error *err)
{
    struct time_range named = { 0 };
    if (strcasecmp(text, "all") != 0 && !parse_time_range(text, now, 0, &named))
        return parse_moment(text, now, LOOKING_BACK, ret_wall_ms, err);
    *ret_wall_ms = MAX(named.since, 0);
    return 0;
}
