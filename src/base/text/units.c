#include "base/text/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

/* Messages quote this much of what was typed. */
#define QUOTED "'%.60s'"

static const char size_letters[] = "BKMGTP";

static const struct span_unit {
    const char *names[5];
    int64_t ms;
} span_units[] = {
    { { "w", "week", "weeks" }, 7 * DAY_MS },
    { { "d", "day", "days" }, DAY_MS },
    { { "h", "hr", "hrs", "hour", "hours" }, HOUR_MS },
    { { "m", "min", "mins", "minute", "minutes" }, MINUTE_MS },
    { { "s", "sec", "secs", "second", "seconds" }, SECOND_MS },
    { { "ms" }, 1 },
};

/* digits / divisor, kept apart so that "0.1" scales exactly. */
struct decimal {
    __int128 digits, divisor;
};

static const char *skip_spaces(const char *at)
{
    while (isspace((unsigned char)*at))
        at++;
    return at;
}

/* Reads "12", "1.5" or ".5" and the spaces around it. Returns the rest, or NULL. */
static const char *scan_decimal(const char *at, struct decimal *ret)
{
    const __int128 huge = (__int128)INT64_MAX * 1000;
    struct decimal number = { 0, 1 };
    bool point = false, any = false;
    for (at = skip_spaces(at); isdigit((unsigned char)*at) || (*at == '.' && !point); at++) {
        if (*at == '.') {
            point = true;
            continue;
        }
        any = true;
        if (number.digits > huge / 10 || number.divisor > INT64_MAX)
            continue; /* already beyond any limit, or beyond any precision */
        number.digits = number.digits * 10 + (*at - '0');
        number.divisor *= point ? 10 : 1;
    }
    *ret = number;
    return any ? skip_spaces(at) : NULL;
}

/* Saturates, so that callers need only compare with their own limit. */
static int64_t scaled(struct decimal number, int64_t scale)
{
    __int128 value = number.digits * scale / number.divisor;
    return value > INT64_MAX / 2 ? INT64_MAX / 2 : (int64_t)value;
}

/* The bytes in "G", "gb" or "GiB"; 0 if that is no unit. */
static int64_t size_unit(const char *at)
{
    const char *letter = *at ? strchr(size_letters, toupper((unsigned char)*at)) : NULL;
    if (!letter)
        return 0;
    at++;
    if (letter != size_letters) {
        at += tolower((unsigned char)*at) == 'i';
        at += tolower((unsigned char)*at) == 'b';
    }
    return *skip_spaces(at) ? 0 : INT64_C(1) << (10 * (letter - size_letters));
}

int parse_size(const char *text, int64_t *ret_bytes, struct error *err)
{
    struct decimal number;
    const char *rest = scan_decimal(text, &number);
    if (rest && !*rest && number.digits != 0)
        return error_set(err, EINVAL, QUOTED " has no unit; write %.20sG or %.20sM", text, text,
                         text);
    int64_t unit = !rest ? 0 : *rest ? size_unit(rest) : 1;
    if (unit == 0)
        return error_set(err, EINVAL, QUOTED " is not a size; write one like 512M, 8G or 1.5GiB",
                         text);
    int64_t bytes = scaled(number, unit);
    if (bytes > SIZE_LIMIT)
        return error_set(err, EINVAL, QUOTED " is too large; the most is %s", text,
                         format_size(SIZE_LIMIT).text);
    *ret_bytes = bytes;
    return 0;
}

static int64_t span_unit(const char *name, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(span_units); i++) {
        for (size_t j = 0; j < COUNT_OF(span_units[i].names); j++) {
            const char *known = span_units[i].names[j];
            if (known && strlen(known) == length && strncasecmp(known, name, length) == 0)
                return span_units[i].ms;
        }
    }
    return 0;
}

/* "1h30m", in falling units; -1 if it is not that. */
static int64_t scan_unit_span(const char *at)
{
    int64_t total = 0, previous = INT64_MAX;
    do {
        struct decimal number;
        const char *name = scan_decimal(at, &number);
        if (!name)
            return -1;
        for (at = name; isalpha((unsigned char)*at);)
            at++;
        int64_t unit = span_unit(name, (size_t)(at - name));
        if (unit == 0 || unit >= previous)
            return -1;
        previous = unit;
        total += MIN(scaled(number, unit), SPAN_LIMIT_MS + 1);
        at = skip_spaces(at);
    } while (*at);
    return total;
}

/* "[D-]H:MM:SS"; -1 if it is not that. */
static int64_t scan_clock_span(const char *at)
{
    static const struct {
        int64_t ms, below;
        char end;
    } fields[] = {
        { DAY_MS, INT64_MAX, '-' },
        { HOUR_MS, INT64_MAX, ':' },
        { MINUTE_MS, 60, ':' },
        { SECOND_MS, 60, '\0' },
    };
    int64_t total = 0;
    for (size_t i = strchr(at, '-') ? 0 : 1; i < COUNT_OF(fields); i++, at++) {
        struct decimal number;
        at = scan_decimal(at, &number);
        if (!at || *at != fields[i].end || scaled(number, 1) >= fields[i].below)
            return -1;
        total += MIN(scaled(number, fields[i].ms), SPAN_LIMIT_MS + 1);
    }
    return total;
}

int parse_span(const char *text, int64_t *ret_ms, struct error *err)
{
    struct decimal number;
    const char *rest = scan_decimal(text, &number);
    const char *colon = strchr(text, ':');
    bool bare = rest && !*rest;
    if (bare && number.digits != 0)
        return error_set(err, EINVAL, QUOTED " has no unit; write %.20ss, %.20sm or %.20sh", text,
                         text, text, text);
    if (colon && !strchr(colon + 1, ':'))
        return error_set(err, EINVAL,
                         QUOTED " could mean hours and minutes, or minutes and seconds; "
                                "write it like 1h30m, 1m30s or 1:30:00",
                         text);
    int64_t ms = bare ? 0 : colon ? scan_clock_span(text) : scan_unit_span(text);
    if (ms < 0)
        return error_set(err, EINVAL,
                         QUOTED " is not a time span; write one like 90s, 1h30m, 2d or 1:30:00",
                         text);
    if (ms > SPAN_LIMIT_MS)
        return error_set(err, EINVAL, QUOTED " is too long; the most is %s", text,
                         format_span(SPAN_LIMIT_MS).text);
    *ret_ms = ms;
    return 0;
}

int parse_cpus(const char *text, int64_t *ret_milli, struct error *err)
{
    struct decimal number;
    const char *rest = scan_decimal(text, &number);
    bool in_milli = rest && *rest == 'm';
    if (!rest || *skip_spaces(rest + in_milli))
        return error_set(err, EINVAL,
                         QUOTED " is not a number of CPUs; write one like 4, 0.5 or 500m", text);
    int64_t milli = scaled(number, in_milli ? 1 : 1000);
    if (milli > CPU_LIMIT_MILLI || (milli == 0 && number.digits != 0))
        return error_set(err, EINVAL, QUOTED " is out of range; CPUs go from 0.001 to %s", text,
                         format_milli(CPU_LIMIT_MILLI).text);
    *ret_milli = milli;
    return 0;
}

int parse_decimal(const char *text, int64_t scale, int64_t max, int64_t *ret, struct error *err)
{
    struct decimal number;
    const char *rest = scan_decimal(text, &number);
    if (!rest || *rest)
        return error_set(err, EINVAL, QUOTED " is not a number; write one like 2 or 0.25", text);
    if (scaled(number, scale) > max)
        return error_set(err, EINVAL, QUOTED " is too large; the most is %" PRId64, text,
                         max / scale);
    *ret = scaled(number, scale);
    return 0;
}

int parse_integer(const char *text, int64_t min, int64_t max, int64_t *ret, struct error *err)
{
    char *end;
    errno = 0;
    int64_t value = strtoll(text, &end, 10);
    if (end == text || *skip_spaces(end) || errno || value < min || value > max)
        return error_set(err, EINVAL, QUOTED " is not a whole number from %" PRId64 " to %" PRId64,
                         text, min, max);
    *ret = value;
    return 0;
}

struct short_text format_short(const char *fmt, ...)
{
    struct short_text out;
    va_list args;
    va_start(args, fmt);
    vsnprintf(out.text, sizeof out.text, fmt, args);
    va_end(args);
    return out;
}

struct short_text format_integer(int64_t number)
{
    return format_short("%" PRId64, number);
}

struct short_text format_size(int64_t bytes)
{
    int power = 0;
    double value = (double)bytes;
    for (; value >= 1023.5 && size_letters[power + 1]; power++)
        value /= 1024;
    int64_t tenths = value < 99.95 ? (int64_t)(value * 10 + 0.5) : (int64_t)(value + 0.5) * 10;
    return format_short("%.30s%.*s", format_milli(tenths * 100).text, bytes != 0,
                        &size_letters[power]);
}

struct short_text format_size_exact(int64_t bytes)
{
    int power = 0;
    for (; bytes != 0 && bytes % 1024 == 0 && size_letters[power + 1]; power++)
        bytes /= 1024;
    return format_short("%" PRId64 "%.*s", bytes, bytes != 0, &size_letters[power]);
}

/* Writes `ms` in at most `places` units, counted from the largest that it needs. */
static struct short_text format_span_places(int64_t ms, int places)
{
    struct short_text out = { "0s" };
    size_t length = 0;
    for (size_t i = 1; i < COUNT_OF(span_units) && places > 0; i++) {
        int64_t count = ms / span_units[i].ms;
        ms %= span_units[i].ms;
        if (count > 0)
            length += (size_t)snprintf(out.text + length, sizeof out.text - length, "%" PRId64 "%s",
                                       count, span_units[i].names[0]);
        places -= length > 0;
    }
    return out;
}

struct short_text format_span(int64_t ms)
{
    return format_span_places(ms < SECOND_MS ? ms : ms - ms % SECOND_MS, 2);
}

struct short_text format_span_exact(int64_t ms)
{
    return format_span_places(ms, COUNT_OF(span_units));
}

struct short_text format_milli(int64_t milli)
{
    struct short_text out;
    int length = snprintf(out.text, sizeof out.text, "%s%lld.%03lld", milli < 0 ? "-" : "",
                          llabs(milli / 1000), llabs(milli % 1000));
    while (out.text[length - 1] == '0')
        length--;
    out.text[length - (out.text[length - 1] == '.')] = '\0';
    return out;
}

struct short_text format_percent(double fraction)
{
    return format_short("%.0f%%", 100 * MIN(fraction, 1e9));
}
