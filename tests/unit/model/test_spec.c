/* What is accepted must be readable again, by the shim and by a restarted daemon. */
#include "model/series.h"
#include "model/spec.h"
#include "unit.h"

static const struct spec_case {
    const char *name, *members, *refusal;
} cases[] = {
    { "a warning", "\"warn_signal\": 10, \"warn_seconds\": 0.001" },
    { "a warning with no time", "\"warn_signal\": 10", "needs \"warn_seconds\"" },
    { "a warning at no time", "\"warn_signal\": 10, \"warn_seconds\": 0", "above 0" },
};

static void test_spec(void **state)
{
    const struct spec_case *row = *state;
    AUTO_FREE char *text = xasprintf("{\"command\": [\"a\"], \"cwd\": \"/\", %s}", row->members);
    AUTO_JSON json_t *json = json_loads(text, 0, NULL);
    AUTO(spec_free) struct spec spec = { 0 };
    AUTO(spec_free) struct spec again = { 0 };
    struct error err;
    assert_int_equal(spec_from_json(json, &spec, &err), row->refusal ? -EINVAL : 0);
    if (row->refusal) {
        assert_contains(err.text, row->refusal);
        return;
    }
    AUTO_JSON json_t *stored = spec_to_json(&spec);
    assert_int_equal(spec_from_json(stored, &again, &err), 0);
}

static void test_a_series_with_huge_values(void **state)
{
    AUTO_JSON json_t *json = json_pack("{si s[ff]}", "step_seconds", 1, "values", 1e300, -1e300);
    struct series series = series_from_json(json, 1000);
    assert_int_equal(series_mean(&series), INT64_C(1) << 62);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(test_a_series_with_huge_values) };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    RUN_TABLE(failures, test_spec, cases);
    return failures != 0;
}
