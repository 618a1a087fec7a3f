/* Dates as people type them, in Berlin, on Thursday 25 March 2027 at 10:44:30. The clocks there go
 * forward on 28 March and back on 31 October. */
#include "base/clock.h"
#include "base/text/moment.h"
#include "unit.h"

#define NOW "2027-03-25T09:44:30.000Z"

static const struct moment_case {
    const char *name;         /* what is typed */
    const char *ahead, *back; /* a part of the moment in UTC, or of the error; NULL for the same */
} cases[] = {
    { "now", NOW },
    { "+2h", "03-25T11:44:30" },
    { "now + 1:30:00", "03-25T11:14:30" },
    { "in 2d", "03-27T09:44:30" },
    { "2h", "03-25T11:44:30", "03-25T07:44:30" },
    { "2h ago", "was 2h ago", "03-25T07:44:30" },
    { "-1d", "was 1d ago", "03-24T09:44:30" },
    { "22:00", "03-25T21:00:00", "03-24T21:00:00" },
    { "9:00", "03-26T08:00:00", "03-25T08:00:00" },
    { "10:44", "03-25T09:44:00" },
    { "16:00:00", "03-25T15:00:00", "03-24T17:44:30" },
    { "9pm", "03-25T20:00:00", "03-24T20:00:00" },
    { "12:30 AM", "03-25T23:30:00", "03-24T23:30:00" },
    { "noon", "03-25T11:00:00", "03-24T11:00:00" },
    { "midnight", "03-25T23:00:00", "03-24T23:00:00" },
    { "today", "was 10h44m ago", "03-24T23:00:00" },
    { " Tomorrow ", "03-25T23:00:00" },
    { "tomorrow at 9:30", "03-26T08:30:00" },
    { "9am tomorrow", "03-26T08:00:00" },
    { "yesterday 23:00", "ago", "03-24T22:00:00" },
    { "tue 9:00", "03-30T07:00:00", "03-23T08:00:00" },
    { "Thursday 9:00", "04-01T07:00:00", "03-25T08:00:00" },
    { "2027-04-01", "03-31T22:00:00" },
    { "2027/4/1 9:00", "04-01T07:00:00" },
    { "2027-04-01T09:00:05", "04-01T07:00:05" },
    { "2027-04-01T09:00:05.25Z", "04-01T09:00:05.250" },
    { "2027-04-01 09:00:05.123456-05:00", "04-01T14:00:05.123" },
    { "Thu, 01 Apr 2027 09:00:00 +0000", "04-01T09:00:00" },
    { "Thu Apr  1 09:00:00 UTC 2027", "04-01T09:00:00" },
    { "April 1, 2027 9 am", "04-01T07:00:00" },
    { "1 Mar 9:00", "2028-03-01T08:00:00", "2027-03-01T08:00:00" },
    { "Apr 1 10:30", "2027-04-01T08:30:00", "2026-04-01T08:30:00" },
    { "feb 29", "2028-02-28T23:00:00", "2024-02-28T23:00:00" },
    { "2027-03-28 2:30", "does not exist here", "03-28T01:30:00" },
    { "2027-03-28 3:00", "03-28T01:00:00" },
    { "2027-10-31 2:30", "'2027-10-31 2:30 +02:00' for the first", "10-31T00:30:00" },
    { "2027-10-31 2:30 +01:00", "10-31T01:30:00" },
    { "2027-02-30", "the calendar has no" },
    { "31 Apr", "the calendar has no" },
    { "mon 2027-04-01", "the calendar has no" },
    { "03/04/2027", "from country to country" },
    { "3.4.27 9:00", "from country to country" },
    { "27-04-01", "from country to country" },
    { "tomorrow midnight", "is no time" },
    { "9:00 10:00", "is no time" },
    { "9:00 EST", "is no time" },
    { "25:00", "is no time" },
    { "9", "is no time" },
    { "+5", "is no time" },
    { "at ", "is no time" },
    { "", "is no time" },
};

static void check(const char *text, enum looking looking, const char *expected)
{
    int64_t now, moment;
    struct error err;
    assert_true(parse_timestamp(NOW, &now));
    if (parse_moment(text, now, looking, &moment, &err) == 0)
        assert_contains(format_timestamp(moment).text, expected);
    else
        assert_contains(err.text, expected);
}

static void test_moment(void **state)
{
    const struct moment_case *row = *state;
    check(row->name, LOOKING_AHEAD, row->ahead);
    check(row->name, LOOKING_BACK, row->back ?: row->ahead);
}

static int64_t at(const char *text)
{
    int64_t now, moment;
    struct error err;
    assert_true(parse_timestamp(NOW, &now));
    assert_int_equal(parse_moment(text, now, LOOKING_AHEAD, &moment, &err), 0);
    return moment;
}

static const struct end_case {
    const char *name, *period; /* the end as typed, of what begins on Tuesday at 9:00 */
} ends[] = {
    { "12:00", "Tue 2027-03-30 09:00 to 12:00 CEST" },
    { "8:00:30", "Tue 2027-03-30 09:00 CEST to Wed 2027-03-31 08:00:30 CEST" },
    { "fri 5pm", "Tue 2027-03-30 09:00 CEST to Fri 2027-04-02 17:00 CEST" },
    { "tomorrow 9:00", "Tue 2027-03-30 09:00 CEST to Fri 2027-03-26 09:00 CET" },
    { "+5d", "Tue 2027-03-30 09:00 to 11:44:30 CEST" },
};

static void test_end(void **state)
{
    const struct end_case *row = *state;
    int64_t end;
    struct error err;
    assert_int_equal(parse_moment_after(row->name, at("now"), at("tue 9:00"), &end, &err), 0);
    assert_string_equal(format_period(at("tue 9:00"), end).text, row->period);
}

static const struct repeat_case {
    const char *name;
    int64_t days;
    const char *then;
} repeats[] = {
    { "fri 9:00", 7, "Fri 2027-04-02 09:00 CEST" },
    { "27 Mar 2:30", 1, "Sun 2027-03-28 03:30 CEST" },
    { "27 Mar 2:30", 2, "Mon 2027-03-29 02:30 CEST" },
    { "30 Oct 2:30", 1, "Sun 2027-10-31 02:30 CEST" },
    { "30 Oct 2:30", 2, "Mon 2027-11-01 02:30 CET" },
    { "31 Oct 2:30 +01:00", 0, "Sun 2027-10-31 02:30 CET" },
};

static void test_repeat(void **state)
{
    const struct repeat_case *row = *state;
    assert_string_equal(format_moment(moment_add_days(at(row->name), row->days)).text, row->then);
}

int main(void)
{
    int failures = 0;
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    RUN_TABLE(failures, test_moment, cases);
    RUN_TABLE(failures, test_end, ends);
    RUN_TABLE(failures, test_repeat, repeats);
    return failures;
}
