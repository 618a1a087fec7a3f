#include "base/text/units.h"
#include "gitlab/runner/plan.h"
#include "unit.h"

static void test_quantities(void **state)
{
    static const struct {
        const char *text;
        int64_t scale, value;
    } cases[] = {
        { "2", 1000, 2000 },
        { ".5", 1000, 500 },
        { "5.", 1000, 5000 },
        { "+250m", 1000, 250 },
        { "0.0001", 1000, 1 },
        { "1.5Gi", 1, 3 * GIB / 2 },
        { "4G", 1, 4000000000 },
        { "1k", 1, 1000 },
        { "12e6", 1, 12000000 },
        { "1E-3", 1000, 1 },
        { "512m", 1, 1 },
        { "1K", 1, -1 },
        { "4GB", 1, -1 },
        { "4 Gi", 1, -1 },
        { "-1", 1, -1 },
        { ".", 1, -1 },
        { "1e", 1, -1 },
        { "1E", 1, -1 },
        { "1e100", 1, -1 },
        { "99999999999999999Ei", 1000, -1 },
        { "1e-99999999999999999999", 1, -1 },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t value = -1;
        struct error err;
        quantity_parse(cases[i].text, cases[i].scale, SIZE_LIMIT, &value, &err);
        if (value != cases[i].value)
            fail_msg("%s gave %lld", cases[i].text, (long long)value);
    }
}

/* For a job with two services. Each word sets a KUBERNETES_ variable. */
static json_t *plan_for(bool drop_limits, const char *words)
{
    AUTO_JSON json_t *runner = json_pack("{sb ss s[s]}", "dropContainerResourceLimits", drop_limits,
                                         "image", "main", "pull_policy", "always");
    AUTO_JSON json_t *payload =
        json_pack("{s[{ss}] s[{ss} {ss}] s[]}", "steps", "name", "script", "services", "name", "a",
                  "name", "reg.example:5000/ml/db:2", "variables");
    AUTO_JSON json_t *tags = json_array();
    AUTO_FREE char *copy = xstrdup(words);
    for (char *rest = copy, *value; (value = strsep(&rest, " "));) {
        const char *key = strsep(&value, "=");
        json_array_append_new(json_object_get(payload, "variables"),
                              json_pack("{ss+ ss}", "key", "KUBERNETES_", key, "value", value));
    }
    json_t *plan = NULL;
    struct error err;
    if (plan_make(payload, runner, tags, HOUR_MS, &plan, &err) < 0)
        fail_msg("%s", err.text);
    return plan;
}

#define EQUAL "CPU_REQUEST=2 CPU_LIMIT=2 MEMORY_REQUEST=1Gi MEMORY_LIMIT=1024Mi"

static void test_exclusive_cores_or_what_is_missing(void **state)
{
    static const struct {
        bool drop_limits, exclusive;
        const char *words, *remark;
    } cases[] = {
        { false, true, EQUAL, NULL },
        { false, true, EQUAL " SERVICE_CPU_LIMIT=1 SERVICE_MEMORY_LIMIT=1Gi", NULL },
        { true, false, EQUAL, "dropContainerResourceLimits: false" },
        { false, false, EQUAL " CPU_LIMIT=3",
          "make KUBERNETES_CPU_REQUEST and KUBERNETES_CPU_LIMIT equal" },
        { false, false, EQUAL " CPU_REQUEST=1.5 CPU_LIMIT=1500m", "a whole number" },
        { false, false, EQUAL " HELPER_CPU_LIMIT=1", "set KUBERNETES_HELPER_MEMORY_REQUEST" },
        { false, false, "CPU_REQUEST=2", NULL },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_JSON json_t *plan = plan_for(cases[i].drop_limits, cases[i].words);
        const char *remark = json_string_value(json_array_get(json_object_get(plan, "remarks"), 0));
        assert_int_equal(json_get_bool(json_object_get(plan, "needs"), "exclusive_cores"),
                         cases[i].exclusive);
        assert_int_equal(!remark, !cases[i].remark);
        assert_contains(remark ?: "", cases[i].remark ?: "");
    }
}

static void test_each_service_is_charged_and_named(void **state)
{
    AUTO_JSON json_t *plan = plan_for(
        true, EQUAL " HELPER_CPU_REQUEST=100m SERVICE_CPU_REQUEST=1 SERVICE_MEMORY_REQUEST=2Gi");
    const json_t *needs = json_object_get(plan, "needs");
    assert_int_equal(json_get_scaled(needs, "cpus", 1000), 4100);
    assert_true(json_get_int(needs, "mem") == 5 * GIB && json_get_bool(plan, "uncapped"));
    assert_string_equal(json_get_string(json_array_get(json_object_get(plan, "parts"), 2), "names"),
                        "reg.example__ml__db reg.example-ml-db");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_quantities),
        cmocka_unit_test(test_exclusive_cores_or_what_is_missing),
        cmocka_unit_test(test_each_service_is_charged_and_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
