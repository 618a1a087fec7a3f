/* Days, weeks and months by the local clock, and their names. */
#include "unit.h"

#include <stdlib.h>
#include <time.h>

#include "base/clock.h"
#include "base/time_unit.h"

#define BERLIN "CET-1CEST,M3.5.0,M10.5.0/3"
#define HAVANA "CST5CDT,M3.2.0/0,M11.1.0/1"        /* skips one midnight, and repeats another */
#define SANTIAGO "<-04>4<-03>,M9.1.6/24,M4.1.6/24" /* repeats the hour before one */

static int64_t at(const char *timestamp)
{
    int64_t ms;
    assert_true(parse_timestamp(timestamp, &ms));
    return ms;
}

static void set_zone(const char *zone)
{
    setenv("TZ", zone, 1);
    tzset();
}

static void test_they_follow_each_other_without_a_gap(void **state)
{
    (void)state;
    static const char *const zones[] = { "UTC0", BERLIN, HAVANA, SANTIAGO };
    static const int counts[TIME_UNITS] = { 366, 53, 12, 4, 1 };
    for (size_t i = 0; i < COUNT_OF(zones) * TIME_UNITS; i++) {
        enum time_unit unit = i % TIME_UNITS;
        set_zone(zones[i / TIME_UNITS]);
        struct time_range year = time_unit_around(UNIT_YEAR, at("2024-06-01T00:00:00.000Z")), it;
        int count = 0;
        for (int64_t since = year.since; since < year.until; since = it.until, count++) {
            it = time_unit_around(unit, since);
            assert_int_equal(it.since, since);
            assert_int_equal(time_unit_around(unit, it.until - 1).since, since);
            assert_string_equal(time_unit_label(unit, it.until - 1).text,
                                time_unit_label(unit, since).text);
            assert_true(strcmp(time_unit_label(unit, since).text,
                               time_unit_label(unit, it.until).text) < 0);
        }
        assert_int_equal(count, counts[unit]);
    }
}

/* Each is read on 15 March 2025, in Berlin. */
static const struct naming {
    const char *name, *first_day;
    int hours;
} namings[] = {
    { "2024-10", "2024-10-01", 31 * 24 + 1 },
    { "March", "2025-03-01", 31 * 24 - 1 },
    { "nov", "2024-11-01", 30 * 24 },
    { "Feb 2024", "2024-02-01", 29 * 24 },
    { "2024-q3", "2024-07-01", 92 * 24 },
    { "2023", "2023-01-01", 365 * 24 },
    { "last month", "2025-02-01", 28 * 24 },
    { "this week", "2025-03-10", 7 * 24 },
    { "2024-Q5", .first_day = NULL },
    { "2024-13", .first_day = NULL },
    { "24-10", .first_day = NULL },
    { "nov 3", .first_day = NULL },
    { "7", .first_day = NULL },
    { "last", .first_day = NULL },
};

static void test_naming(void **state)
{
    const struct naming *naming = *state;
    struct time_range range;
    set_zone(BERLIN);
    assert_int_equal(parse_time_range(naming->name, at("2025-03-15T12:00:00.000Z"), 0, &range),
                     naming->first_day != NULL);
    if (!naming->first_day)
        return;
    assert_string_equal(time_unit_label(UNIT_DAY, range.since).text, naming->first_day);
    assert_int_equal(range.until - range.since, naming->hours * HOUR_MS);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(
        test_they_follow_each_other_without_a_gap) };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    RUN_TABLE(failures, test_naming, namings);
    return failures;
}
