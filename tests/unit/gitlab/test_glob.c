#include "base/text/strbuf.h"
#include "gitlab/common/glob.h"
#include "unit.h"

static void test_fits(void **state)
{
    static const struct {
        const char *pattern, *path;
        enum glob_fit fit;
    } cases[] = {
        { "*.c", "a.c", GLOB_YES },
        { "*.c", "d/a.c", GLOB_NO },
        { "*", ".hidden", GLOB_YES },
        { "**/*.c", "a.c", GLOB_YES },
        { "**/*.c", "d/e/a.c", GLOB_YES },
        { "**/*.c", "d", GLOB_BELOW },
        { "./d//", "d", GLOB_YES },
        { "d", "d/a", GLOB_NO },
        { "d/**", "d/a/b", GLOB_YES },
        { "d/e", "d", GLOB_BELOW },
        { "{a,b/{c,d}}.[ch]", "b/d.h", GLOB_YES },
        { "a{,b}", "a", GLOB_YES },
        { "\\{a,b}", "{a,b}", GLOB_YES },
        { "{a", "{a", GLOB_YES },
        { "ruby:*", "evil/ruby:3", GLOB_NO },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(globs_free) struct globs globs = { 0 };
        struct error err;
        assert_int_equal(globs_add(&globs, cases[i].pattern, &err), 0);
        if (globs_fit(&globs, cases[i].path) != cases[i].fit)
            fail_msg("%s against %s", cases[i].pattern, cases[i].path);
    }
}

static void test_braces_are_bounded(void **state)
{
    AUTO(globs_free) struct globs globs = { 0 };
    AUTO_STRBUF struct strbuf pattern = { 0 };
    struct error err;
    for (int i = 0; i < 100; i++)
        strbuf_puts(&pattern, "{a,b}");
    assert_int_equal(globs_add(&globs, pattern.data, &err), -EINVAL);
}

static void test_braces_with_one_choice_are_bounded(void **state)
{
    AUTO(globs_free) struct globs globs = { 0 };
    AUTO_STRBUF struct strbuf pattern = { 0 };
    struct error err;
    for (int i = 0; i < 64; i++)
        strbuf_puts(&pattern, "{a}");
    assert_int_equal(globs_add(&globs, pattern.data, &err), 0);
    strbuf_puts(&pattern, "{a}");
    assert_int_equal(globs_add(&globs, pattern.data, &err), -EINVAL);
    assert_contains(err.text, "64 pairs");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_fits),
        cmocka_unit_test(test_braces_are_bounded),
        cmocka_unit_test(test_braces_with_one_choice_are_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
