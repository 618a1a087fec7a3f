#include "unit.h"

#include "model/advice.h"
#include "model/series.h"

static const struct advice_case {
    const char *name;
    int64_t cpus, mem; /* asked for */
    struct past_run run;
    bool far;
    const char *text;
} cases[] = {
    { "far too much",
      8,
      32768 * MIB,
      { 1500, 4000 * MIB, false },
      false,
      "used 1.5 of 8 CPUs and 3.9G of 32G: try -c 2 -m 4600M" },
    { "one thread", 2, 0, { 1020, 10 * MIB, false }, false, "used 1 of 2 CPUs: try -c 1" },
    { "about right", 4, 4 * GIB, { 3900, 3400 * MIB, false }, false, NULL },
    { "somewhat less",
      4,
      4 * GIB,
      { 2500, 2 * GIB, false },
      false,
      "used 2.5 of 4 CPUs and 2G of 4G: try -c 3 -m 2400M" },
    { "but not far less", 4, 4 * GIB, { 2500, 2 * GIB, false }, true, NULL },
    { "killed small",
      1,
      400 * MIB,
      { -1, 400 * MIB, true },
      false,
      "used 400M of 400M: try -m 500M" },
    { "killed large",
      1,
      4000 * MIB,
      { -1, 4000 * MIB, true },
      false,
      "used 3.9G of 3.9G: try -m 4800M" },
    { "much, unasked",
      1,
      0,
      { 1000, 4000 * MIB, false },
      false,
      "used 3.9G of memory: try -m 4600M" },
    { "unmeasured", 8, GIB, { -1, -1, false }, false, NULL },
};

static void test_text(void **state)
{
    const struct advice_case *it = *state;
    struct needs needs = { .cpu_milli = 1000 * it->cpus, .mem = it->mem, .mem_limit = it->mem };
    AUTO_FREE char *text =
        advice_text(advice_from(&(struct habit){ { it->run }, 1 }), &needs, it->far);
    assert_string_equal(text ?: "nothing", it->text ?: "nothing");
}

static void test_the_highest_peak_and_the_90th_percentile_of_the_latest_runs(void **state)
{
    struct habit habit = { 0 };
    habit_add(&habit, (struct past_run){ 64000, TIB, false });
    for (int64_t i = 1; i <= PAST_RUNS_KEPT; i++)
        habit_add(&habit, (struct past_run){ 1000 * i, 1000 * MIB * (i == 3 ? 4 : 1), false });
    AUTO_JSON json_t *stored = habit_to_json(&habit);
    habit = habit_from_json(stored);
    assert_int_equal(advice_from(&habit).cpu_milli, 9000);
    assert_int_equal(advice_from(&habit).mem, 4600 * MIB);
}

static void test_a_series_stays_bounded_and_keeps_its_mean(void **state)
{
    struct series series = { 0 };
    for (int64_t second = 1; second <= 30 * DAY_MS / SECOND_MS; second += 5)
        series_add(&series, second * SECOND_MS, second < 86400 ? -1 : second % 2 ? 100 : 300);
    assert_int_equal(series_mean(&series), 200);
    AUTO_JSON json_t *json = series_to_json(&series, 100);
    const json_t *values = json_object_get(json, "values");
    assert_in_range(json_array_size(values), SERIES_POINTS / 2, SERIES_POINTS);
    assert_true(json_is_null(json_array_get(values, 0)));
    series = series_from_json(json, 100);
    AUTO_JSON json_t *again = series_to_json(&series, 100);
    assert_true(json_equal(json, again));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_highest_peak_and_the_90th_percentile_of_the_latest_runs),
        cmocka_unit_test(test_a_series_stays_bounded_and_keeps_its_mean),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    RUN_TABLE(failures, test_text, cases);
    return failures;
}
