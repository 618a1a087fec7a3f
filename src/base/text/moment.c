#include "base/text/moment.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/text/text.h"
#include "base/text/units.h"

enum { TEXT_MAX_BYTES = 100, UNSET = -1, DAY_SECONDS = 86400 };
/* Between two 29ths of February, at most. */
enum { SEARCH_DAYS = 8 * 366 };

/* What the text says. The members of `parts` that it leaves out are UNSET. */
struct reading {
    struct tm parts;
    int ms;
    bool is_relative; /* to today, by `days` */
    int days;
    bool has_zone;
    long zone; /* seconds east of UTC */
};

static const char *after(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0 ? text + strlen(start) : NULL;
}

static bool read_span(char *text, enum looking looking, int64_t *ret)
{
    struct error ignored;
    const char *at = after(text, "now") ?: text;
    size_t length = strlen(text);
    int sign = looking;
    *ret = 0;
    if (at != text && !*at)
        return true;
    at += strspn(at, " ");
    if (*at == '+' || *at == '-') {
        sign = *at++ == '+' ? 1 : -1;
    } else if (after(text, "in ")) {
        sign = 1, at += strlen("in ");
    } else if (length > 4 && strcmp(text + length - 4, " ago") == 0) {
        sign = -1, text[length - 4] = '\0';
    } else if (at != text || (looking == LOOKING_AHEAD && strchr(text, ':'))) {
        return false;
    }
    if (parse_span(at, ret, &ignored) < 0)
        return false;
    *ret *= sign;
    return true;
}

/* Each of these readers returns what follows its part, or NULL if the text starts with none. */

/* The first of the formats that fits, and does not end within a number or a word. */
static const char *read_format(const char *text, const char *const *formats, struct tm *ret)
{
    for (; *formats; formats++) {
        *ret = (struct tm){ .tm_year = UNSET };
        const char *rest = strptime(text, *formats, ret);
        if (rest && (!*rest || strchr(" ,.+-tzu", *rest)) &&
            (!strchr(*formats, 'Y') || ret->tm_year >= 70))
            return rest;
    }
    return NULL;
}

static const char *read_date(const char *text, struct reading *into)
{
    static const char *const formats[] = { "%Y-%m-%d", "%Y/%m/%d",  "%d %b %Y",
                                           "%d-%b-%Y", "%b %d, %Y", "%b %d %Y",
                                           "%d %b",    "%b %d",     NULL };
    struct tm found;
    const char *rest = into->parts.tm_mday == UNSET ? read_format(text, formats, &found) : NULL;
    if (!rest)
        return NULL;
    into->parts.tm_year = found.tm_year;
    into->parts.tm_mon = found.tm_mon;
    into->parts.tm_mday = found.tm_mday;
    return rest + (rest[0] == 't' && isdigit((unsigned char)rest[1]));
}

/* As date(1) prints it, after the time. */
static const char *read_year(const char *text, struct reading *into)
{
    struct tm found;
    const char *rest = into->parts.tm_mday != UNSET && into->parts.tm_year == UNSET
                           ? read_format(text, (const char *const[]){ "%Y", NULL }, &found)
                           : NULL;
    if (rest)
        into->parts.tm_year = found.tm_year;
    return rest;
}

static const char *read_day_name(const char *text, struct reading *into)
{
    static const char *const names[] = { "yesterday", "today", "tomorrow" };
    struct tm found;
    const char *rest;
    for (int i = 0; !into->is_relative && i < (int)COUNT_OF(names); i++)
        if ((rest = after(text, names[i]))) {
            into->is_relative = true;
            into->days = i - 1;
            return rest;
        }
    rest = into->parts.tm_wday == UNSET ? strptime(text, "%a", &found) : NULL;
    if (rest)
        into->parts.tm_wday = found.tm_wday;
    return rest;
}

static const char *read_time(const char *text, struct reading *into)
{
    static const char *const formats[] = { "%I:%M:%S %p", "%I:%M %p", "%I %p", "%T", "%R", NULL };
    struct tm found = { .tm_hour = 12 };
    const char *rest = after(text, "noon") ?: read_format(text, formats, &found);
    if (!rest || into->parts.tm_hour != UNSET)
        return NULL;
    into->parts.tm_hour = found.tm_hour;
    into->parts.tm_min = found.tm_min;
    into->parts.tm_sec = found.tm_sec;
    if (*rest == '.' && rest - text >= (long)strlen("9:00:00"))
        for (int worth = 100; isdigit((unsigned char)*++rest); worth /= 10)
            into->ms += worth * (*rest - '0');
    return rest;
}

static const char *read_zone(const char *text, struct reading *into)
{
    struct tm found = { 0 };
    const char *rest =
        after(text, "utc") ?: after(text, "gmt") ?: after(text, "z") ?: strptime(text, "%z", &found);
    if (!rest || into->has_zone || into->parts.tm_hour == UNSET)
        return NULL;
    into->has_zone = true;
    into->zone = found.tm_gmtoff;
    return rest;
}

static bool read_parts(const char *at, struct reading *ret)
{
    *ret = (struct reading){
        .parts = { .tm_year = UNSET, .tm_mday = UNSET, .tm_wday = UNSET, .tm_hour = UNSET }
    };
    if (!*at)
        return false;
    while (*at) {
        at = after(at, "at ") ?: read_date(at, ret) ?: read_time(at, ret) ?: read_day_name(at, ret)
                 ?: read_zone(at, ret) ?: read_year(at, ret);
        if (!at)
            return false;
        at += strspn(at, " ,");
    }
    ret->parts.tm_hour = MAX(ret->parts.tm_hour, 0);
    return true;
}

static long zone_at(const struct reading *reading, time_t when)
{
    struct tm local;
    return reading->has_zone ? reading->zone : localtime_r(&when, &local)->tm_gmtoff;
}

static bool is_the_day(const struct tm *wanted, const struct tm *day)
{
    return (wanted->tm_wday == UNSET || wanted->tm_wday == day->tm_wday) &&
           (wanted->tm_mday == UNSET ||
            (wanted->tm_mday == day->tm_mday && wanted->tm_mon == day->tm_mon));
}

/* Finds what clocks show at that moment, counted in seconds as if they showed UTC. */
static bool find_clock(const struct reading *reading, time_t now, enum looking looking, time_t *ret)
{
    const struct tm *wanted = &reading->parts;
    time_t clock = now + zone_at(reading, now);
    bool is_fixed = reading->is_relative || wanted->tm_year != UNSET;
    struct tm day = *wanted;
    if (wanted->tm_year == UNSET || reading->is_relative) {
        gmtime_r(&clock, &day);
        day.tm_mday += reading->days;
        day.tm_hour = wanted->tm_hour, day.tm_min = wanted->tm_min, day.tm_sec = wanted->tm_sec;
    }
    for (int tries = is_fixed ? 1 : SEARCH_DAYS; tries--; day.tm_mday += looking) {
        *ret = timegm(&day);
        bool is_behind = looking == LOOKING_AHEAD ? *ret + 60 <= clock : *ret > clock;
        if (is_the_day(wanted, &day) && (is_fixed || !is_behind))
            return true;
    }
    return false;
}

static struct short_text format_zone(long seconds)
{
    return format_short("%c%02ld:%02ld", seconds < 0 ? '-' : '+', labs(seconds) / 3600,
                        labs(seconds) / 60 % 60);
}

/* Around a change of the clocks, there are two offsets to read them by. */
static int leave_zone(const char *text, const struct reading *reading, bool is_strict,
                      time_t *clock, struct error *err)
{
    long before = zone_at(reading, *clock - DAY_SECONDS),
         later = zone_at(reading, *clock + DAY_SECONDS);
    bool before_holds = zone_at(reading, *clock - before) == before,
         later_holds = zone_at(reading, *clock - later) == later;
    if (is_strict && !before_holds && !later_holds)
        return error_set(err, EINVAL,
                         "'%s' does not exist here, as the clocks go forward then; choose a time "
                         "before or after that",
                         text);
    if (is_strict && before_holds && later_holds && before != later)
        return error_set(err, EINVAL,
                         "'%s' comes twice here, as the clocks go back then; write '%s %s' for the "
                         "first, or '%s %s' for the second",
                         text, text, format_zone(before).text, text, format_zone(later).text);
    *clock -= before_holds || !later_holds ? before : later;
    return 0;
}

static int refuse_unreadable(const char *text, enum looking looking, struct error *err)
{
    size_t digits = strspn(text, "0123456789");
    if (digits && digits <= 2 && text[digits] && strchr("/.-", text[digits]) &&
        !text[strspn(text, "0123456789/.-:T ")])
        return error_set(err, EINVAL,
                         "'%.60s' reads differently from country to country; put the year first, "
                         "as in 2027-03-01 9:00, or name the month, as in '1 Mar'",
                         text);
    return error_set(err, EINVAL, "'%.60s' is no time; write it like %s", text,
                     looking == LOOKING_AHEAD ? "+2h, 22:00, 'tomorrow 9:00' or '2027-03-01 9:00'"
                                              : "7d, 9:00, yesterday or 2026-03-01");
}

/* What the text leaves out is the nearest to `near`. */
static int read_moment(const char *text, int64_t now, int64_t near, enum looking looking,
                       int64_t *ret, struct error *err)
{
    AUTO_FREE char *copy = xstrndup(text, TEXT_MAX_BYTES);
    for (char *at = copy; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    char *words = text_trim(copy);
    struct reading reading;
    time_t seconds;
    if (strlen(text) > TEXT_MAX_BYTES)
        return refuse_unreadable(text, looking, err);
    if (read_span(words, looking, ret)) {
        *ret += now;
        return 0;
    }
    if (!read_parts(strcmp(words, "midnight") == 0 ? "0:00" : words, &reading))
        return refuse_unreadable(text, looking, err);
    tzset();
    if (!find_clock(&reading, (reading.is_relative ? now : near) / SECOND_MS, looking, &seconds))
        return error_set(err, EINVAL, "the calendar has no '%s'; check the day", text);
    /* A day begins even where the clocks skip its midnight. */
    bool is_strict = looking == LOOKING_AHEAD && seconds % DAY_SECONDS;
    if (leave_zone(text, &reading, is_strict, &seconds, err) < 0)
        return error_result(err);
    *ret = seconds * SECOND_MS + reading.ms;
    return 0;
}

int parse_moment(const char *text, int64_t now, enum looking looking, int64_t *ret,
                 struct error *err)
{
    int64_t moment;
    if (read_moment(text, now, now, looking, &moment, err) < 0)
        return error_result(err);
    if (looking == LOOKING_AHEAD && moment + MINUTE_MS <= now)
        return error_set(err, EINVAL, "'%s' was %s ago; give a time to come, such as +2h", text,
                         format_span(now - moment).text);
    *ret = MAX(moment, 0);
    return 0;
}

int parse_moment_after(const char *text, int64_t now, int64_t start, int64_t *ret,
                       struct error *err)
{
    return read_moment(text, now, start, LOOKING_AHEAD, ret, err);
}

int64_t moment_add_days(int64_t at, int64_t days)
{
    static const struct reading local = { 0 };
    struct error ignored;
    time_t clock = at / SECOND_MS + zone_at(&local, at / SECOND_MS) + days * DAY_SECONDS;
    leave_zone("", &local, false, &clock, &ignored);
    return days ? clock * SECOND_MS + at % SECOND_MS : at;
}

static struct tm local_parts(int64_t at)
{
    struct tm parts = { 0 };
    localtime_r(&(time_t){ at / SECOND_MS }, &parts);
    return parts;
}

static struct short_text format_day(const struct tm *parts)
{
    struct short_text out = { "" };
    strftime(out.text, sizeof out.text, "%a %F", parts);
    return out;
}

static struct short_text format_clock(const struct tm *parts)
{
    return parts->tm_sec
               ? format_short("%02d:%02d:%02d", parts->tm_hour, parts->tm_min, parts->tm_sec)
               : format_short("%02d:%02d", parts->tm_hour, parts->tm_min);
}

struct short_text format_moment(int64_t at)
{
    struct tm parts = local_parts(at);
    return format_short("%s %s %.10s", format_day(&parts).text, format_clock(&parts).text,
                        parts.tm_zone);
}

struct period_text format_period(int64_t from, int64_t until)
{
    struct period_text out;
    struct tm first = local_parts(from), last = local_parts(until);
    if (first.tm_year == last.tm_year && first.tm_yday == last.tm_yday &&
        first.tm_gmtoff == last.tm_gmtoff)
        snprintf(out.text, sizeof out.text, "%s %s to %s %.10s", format_day(&first).text,
                 format_clock(&first).text, format_clock(&last).text, last.tm_zone);
    else
        snprintf(out.text, sizeof out.text, "%s to %s", format_moment(from).text,
                 format_moment(until).text);
    return out;
}
