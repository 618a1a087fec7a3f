#include "unit.h"

#include "base/clock.h"
#include "base/random.h"
#include "base/text/units.h"

static const struct parse_case {
    const char *name; /* the text */
    int (*parse)(const char *, int64_t *, struct error *);
    int64_t value;
    const char *refusal;
} cases[] = {
    { "4800M", parse_size, 4800 * MIB },
    { "8g", parse_size, 8 * GIB },
    { " 1.5 GiB ", parse_size, 1536 * MIB },
    { "2tb", parse_size, 2 * TIB },
    { "1Ki", parse_size, KIB },
    { "512B", parse_size, 512 },
    { "16", parse_size, 0, "write 16G" },
    { "1,5G", parse_size, 0, "not a size" },
    { "-1G", parse_size, 0, "not a size" },
    { "1GG", parse_size, 0, "not a size" },
    { "G", parse_size, 0, "not a size" },
    { "99999999999999999999999999999999999999999999P", parse_size, 0, "too large" },
    { "90s", parse_span, 90 * SECOND_MS },
    { "1H 30min", parse_span, 90 * MINUTE_MS },
    { "1.5d", parse_span, 36 * HOUR_MS },
    { "250ms", parse_span, 250 },
    { "1:30:00", parse_span, 90 * MINUTE_MS },
    { "2-12:00:01", parse_span, 60 * HOUR_MS + SECOND_MS },
    { "30", parse_span, 0, "no unit" },
    { "1:30", parse_span, 0, "could mean" },
    { "1:60:00", parse_span, 0, "not a time span" },
    { "1h30", parse_span, 0, "not a time span" },
    { "1m1h", parse_span, 0, "not a time span" },
    { "99999999999999999999999w", parse_span, 0, "too long" },
    { "0.1", parse_cpus, 100 },
    { "500m", parse_cpus, 500 },
    { "12", parse_cpus, 12000 },
    { "0.0001", parse_cpus, 0, "out of range" },
    { "4G", parse_cpus, 0, "not a number of CPUs" },
    { "1e3", parse_cpus, 0, "not a number of CPUs" },
};

static void test_parse(void **state)
{
    const struct parse_case *c = *state;
    int64_t value = 0;
    struct error err;
    assert_int_equal(c->parse(c->name, &value, &err), c->refusal ? -EINVAL : 0);
    assert_int_equal(value, c->value);
    if (c->refusal)
        assert_contains(err.text, c->refusal);
}

static void test_short_forms(void **state)
{
    assert_string_equal(format_size(4800 * MIB).text, "4.7G");
    assert_string_equal(format_size(GIB - 1).text, "1G");
    assert_string_equal(format_size(0).text, "0");
    assert_string_equal(format_span(HOUR_MS + 30 * MINUTE_MS + 5500).text, "1h30m");
    assert_string_equal(format_span(DAY_MS + MINUTE_MS).text, "1d");
    assert_string_equal(format_milli(100000).text, "100");
    assert_string_equal(format_milli(50).text, "0.05");
    assert_string_equal(format_timestamp(1772355600120).text, "2026-03-01T09:00:00.120Z");
}

static void test_exact_forms_parse_back(void **state)
{
    uint64_t seed = 1;
    for (int i = 0; i < 10000; i++) {
        int64_t number = (int64_t)(random_below(&seed, 5000) << random_below(&seed, 26)), back;
        struct error err;
        assert_int_equal(parse_size(format_size_exact(number).text, &back, &err), 0);
        assert_int_equal(back, number);
        assert_int_equal(parse_span(format_span_exact(number).text, &back, &err), 0);
        assert_int_equal(back, number);
        assert_true(parse_timestamp(format_timestamp(number).text, &back));
        assert_int_equal(back, number);
    }
}

static void test_a_fraction_of_a_second_has_any_length(void **state)
{
    static const struct {
        const char *text;
        int64_t ms;
    } times[] = {
        { "1970-01-01T00:00:01.5Z", 1500 },
        { "1970-01-01T00:00:01.123456Z", 1123 },
        { "1970-01-01T00:00:01.99999999999999999999Z", 1999 },
        { "1969-01-01T00:00:01.000Z", 0 },
        { "1970-01-01T00:00:01Z", 1000 },
    };
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        int64_t ms = -1;
        assert_true(parse_timestamp(times[i].text, &ms));
        assert_int_equal(ms, times[i].ms);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_short_forms),
        cmocka_unit_test(test_exact_forms_parse_back),
        cmocka_unit_test(test_a_fraction_of_a_second_has_any_length),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    RUN_TABLE(failures, test_parse, cases);
    return failures;
}
