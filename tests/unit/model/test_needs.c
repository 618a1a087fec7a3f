/* The tables of needs and of resources, and what follows from their rows. */
#include "model/need_table.h"
#include "unit.h"

static struct needs needs_of(const char *text)
{
    AUTO_JSON json_t *json = json_loads(text, 0, NULL);
    struct needs needs = { 0 };
    struct error err;
    assert_non_null(json);
    if (needs_from_json(json, &needs, &err) < 0)
        fail_msg("%s", err.text);
    return needs;
}

static void assert_json(const struct needs *needs, const char *expected)
{
    AUTO_JSON json_t *json = needs_to_json(needs);
    AUTO_FREE char *text = json_dumps(json, JSON_COMPACT | JSON_REAL_PRECISION(9));
    for (char *quote; (quote = strchr(text, '"'));)
        *quote = '\'';
    assert_string_equal(text, expected);
}

/* With only that need given. */
static struct needs needs_with(const struct need *need)
{
    const char *value = need->type == NEED_TEXT                                    ? "\"a\""
                        : need->type == NEED_USES                                  ? "{\"a\": 1}"
                        : need->type == NEED_FLAG || need->type == NEED_PREEMPTION ? "true"
                                                                                   : "1";
    AUTO_FREE char *text = xasprintf("{\"%s\": %s}", need->key, value);
    return needs_of(text);
}

static void test_every_field_has_one_row(void **state)
{
#if __has_builtin(__builtin_clear_padding)
    struct needs unclaimed;
    unsigned char *bytes = memset(&unclaimed, 0xff, sizeof unclaimed);
    __builtin_clear_padding(&unclaimed);
    for (const struct need *need = need_table; need->key; need++) {
        if (memchr(bytes + need->offset, 0, need->size))
            fail_msg("the row \"%s\" has another row's field", need->key);
        memset(bytes + need->offset, 0, need->size);
    }
    for (size_t i = 0; i < sizeof unclaimed; i++)
        if (bytes[i])
            fail_msg("the field at byte %zu of struct needs has no row in need_table.c", i);
#else
    skip();
#endif
}

static void test_rows_suit_their_fields(void **state)
{
    for (const struct need *need = need_table; need->key; need++) {
        size_t size = need->type == NEED_FLAG         ? sizeof(bool)
                      : need->type == NEED_TEXT       ? sizeof(char *)
                      : need->type == NEED_PREEMPTION ? sizeof(enum preemption)
                                                      : sizeof(int64_t);
        assert_true(need->size == size || need->type == NEED_USES);
        assert_true(need->max || need->type != NEED_TEXT);
        for (const struct need *other = need_table; other != need; other++) {
            assert_string_not_equal(other->key, need->key);
            assert_true(!need->place || need->place != other->place);
        }
    }
}

static void test_each_need_is_copied_and_sets_jobs_apart(void **state)
{
    AUTO_STRBUF struct strbuf plain = { 0 };
    needs_room_key(&(struct needs){ 0 }, &plain);
    for (const struct need *need = need_table; need->key; need++) {
        AUTO(needs_free) struct needs copy = { 0 };
        AUTO_STRBUF struct strbuf key = { 0 };
        struct needs needs = needs_with(need);
        needs_copy(&copy, &needs);
        needs_free(&needs);
        assert_true(need_is_given(need, &copy));
        needs_room_key(&copy, &key);
        bool alike = key.length == plain.length && memcmp(key.data, plain.data, key.length) == 0;
        assert_int_equal(alike, need->books_nothing);
        assert_int_equal(needs_option_unknown_to_engines(&copy) == NULL, need->engines_know);
    }
}

static void test_the_stored_form(void **state)
{
    AUTO(needs_free)
    struct needs needs = needs_of(
        "{\"auto_mem\": true, \"cpu_limit\": 2.5, \"cpus\": 0.5, \"cpus_given\": true, "
        "\"exclusive_cores\": true, \"gpu_mem\": 5, \"gpu_mix\": true, \"gpu_model\": \"m\", "
        "\"gpu_share\": 0.25, \"gpu_share_mem\": 4, \"gpu_where\": \"w\", \"gpus\": 1, \"mem\": 2, "
        "\"mem_limit\": 3, \"on\": \"e\", \"partition\": \"p\", \"preemptible\": false, "
        "\"project\": \"q\", \"scratch\": 6, \"time_seconds\": 1.5, \"use\": {\"a\": 7}}");
    assert_json(&needs, "{'cpus':0.5,'mem':2,'gpus':1,'cpus_given':true,'cpu_limit':2.5,"
                        "'exclusive_cores':true,'mem_limit':3,'gpu_share':0.25,'gpu_share_mem':4,"
                        "'gpu_mem':5,'gpu_model':'m','gpu_where':'w','gpu_mix':true,'use':{'a':7},"
                        "'scratch':6,'partition':'p','project':'q','on':'e','preemptible':false,"
                        "'auto_mem':true,'time_seconds':1.5}");
    assert_json(&(struct needs){ 0 }, "{'mem':0,'gpus':0}");
}

static const struct edit_case {
    const char *name, *before, *change, *after;
} edits[] = {
    { "what is not given stays", "{\"cpus\": 2, \"scratch\": 5, \"project\": \"a\"}",
      "{\"project\": \"b\"}",
      "{'cpus':2,'mem':0,'gpus':0,'cpus_given':true,'scratch':5,'project':'b'}" },
    { "memory replaces the old cap", "{\"mem\": 2, \"mem_limit\": 9, \"auto_mem\": true}",
      "{\"mem\": 4}", "{'cpus':1,'mem':4,'gpus':0,'mem_limit':4}" },
    { "default CPUs follow the cards", "{\"gpu_share\": 0.5}", "{\"gpus\": 2}",
      "{'cpus':8,'mem':0,'gpus':2}" },
    { "a choice of cards replaces the old", "{\"gpu_model\": \"a\"}", "{\"gpu_mem\": 3}",
      "{'cpus':4,'mem':0,'gpus':1,'gpu_mem':3}" },
    { "what tessel sets cannot be edited", "{}", "{\"auto_mem\": true, \"cpus_given\": true}",
      "{'cpus':1,'mem':0,'gpus':0}" },
};

static void test_edit(void **state)
{
    const struct edit_case *row = *state;
    const struct needs_defaults defaults = { .cpu_milli_per_gpu = 4000 };
    AUTO(needs_free) struct needs needs = needs_of(row->before);
    AUTO(needs_free) struct needs change = needs_of(row->change);
    struct error err;
    assert_int_equal(needs_complete(&needs, &defaults, &err), 0);
    assert_int_equal(needs_edit(&needs, &change, false, &defaults, &err), 0);
    assert_json(&needs, row->after);
}

static void test_every_resource_has_a_row_and_a_need(void **state)
{
    static const enum need_type types[] = {
        [UNIT_MILLICORES] = NEED_MILLICORES, [UNIT_BYTES] = NEED_BYTES, [UNIT_COUNT] = NEED_COUNT
    };
    for (size_t i = 0; i < RESOURCE_FIRST_COUNTED; i++) {
        const struct resource_kind *kind = &resource_kinds[i];
        const struct need *need = need_table;
        assert_non_null(kind->name);
        assert_int_equal(kind->scope, i < NODE_RESOURCES ? SCOPE_NODE : SCOPE_MACHINE);
        while (need->key && need->offset != kind->need)
            need++;
        assert_non_null(need->key);
        assert_string_equal(need->option.name, kind->name);
        assert_int_equal(need->type, types[kind->unit]);
        assert_false(need->books_nothing);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_field_has_one_row),
        cmocka_unit_test(test_rows_suit_their_fields),
        cmocka_unit_test(test_each_need_is_copied_and_sets_jobs_apart),
        cmocka_unit_test(test_the_stored_form),
        cmocka_unit_test(test_every_resource_has_a_row_and_a_need),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    RUN_TABLE(failures, test_edit, edits);
    return failures != 0;
}
