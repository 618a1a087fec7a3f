/* What is at the path, its encoding, and the limits on what it holds. */
#include <sys/stat.h>
#include <unistd.h>

#include "base/text/units.h"
#include "fixture.h"
#include "unit.h"

static void test_missing_file(void **state)
{
    (void)state;
    (void)remove(scratch_path());
    AUTO(config_freep) struct config *config = NULL;
    struct error err;
    assert_int_equal(config_load(scratch_path(), &config, &err), 0);
    assert_false(config->found);
    assert_int_equal(config->kill_after_ms, 10 * SECOND_MS);
}

static void test_utf16(void **state)
{
    (void)state;
    static const uint16_t text[] = u"\ufeffdefaults:\r\n  mem: 4G\r\n";
    AUTO(config_freep) struct config *config = NULL;
    struct error err;
    assert_int_equal(load_bytes((const char *)text, sizeof text - sizeof *text, &config, &err),
                     -EINVAL);
    assert_contains(err.text, ":1: this is UTF-16");
}

static int make_dangling_link(const char *path, mode_t mode)
{
    (void)mode;
    return symlink("nowhere", path);
}

static const struct kind_case {
    const char *name;
    int (*make)(const char *path, mode_t mode);
    const char *message;
} kinds[] = {
    { "directory", mkdir, "this is a directory" },
    { "FIFO with no writer", mkfifo, "this is a pipe" },
    { "dangling link", make_dangling_link, "leads to no file" },
};

static void test_kind(void **state)
{
    const struct kind_case *row = *state;
    (void)remove(scratch_path());
    assert_int_equal(row->make(scratch_path(), 0700), 0);
    struct config *config = NULL;
    struct error err;
    assert_int_equal(config_load(scratch_path(), &config, &err), -EINVAL);
    assert_contains(err.text, row->message);
}

/* In `piece`, each $ becomes the number of the repeat and each ^ the number before it. */
static const struct limit_case {
    const char *name, *start, *piece;
    int repeats;
    const char *end, *message;
} limits[] = {
    { "file size", "", "#", (int)MIB + 1, "", "the file is over 1M" },
    { "nested brackets", "", "[", 1000000, "", "over 32 levels" },
    { "nested braces", "", "{a: ", 200000, "", "over 32 levels" },
    { "nested dashes", "", "- ", 500000, "", "over 32 levels" },
    { "nested aliases", "- &a0 x\n", "- &a$ [*a^]\n", 40, "", "over 32 levels" },
    { "many values", "[", "a,", 200000, "]", "over 100000 keys and values" },
    { "doubling aliases", "- &a0 x\n", "- &a$ [*a^, *a^]\n", 28, "",
      "over 100000 keys and values" },
    { "aliases of long text", "[&a ", "x", 900000, ", *a, *a, *a, *a, *a]", "over 4M of text" },
    { "many anchors", "", "- &a$ x\n", 257, "", "over 256 anchors" },
    { "many tag directives", "", "%TAG !$! x\n", 60000, "---", "%TAG is not supported" },
    { "many resources", "resources:\n", "  r$: 1\n", 65, "", "give at most 64" },
    { "long resource name", "resources: {", "r", 65, ": 1}", "cannot name a resource" },
    { "long card name", "machine: {gpus: [{name: ", "x", 96, "}]}", "over 95 bytes" },
};

static void add_piece(struct strbuf *text, const char *piece, int repeat)
{
    for (const char *at = piece; *at; at++) {
        if (*at == '$' || *at == '^')
            strbuf_printf(text, "%d", repeat - (*at == '^'));
        else
            strbuf_add(text, at, 1);
    }
}

static void test_limit(void **state)
{
    const struct limit_case *row = *state;
    AUTO_STRBUF struct strbuf text = { 0 };
    strbuf_puts(&text, row->start);
    for (int i = 1; i <= row->repeats; i++)
        add_piece(&text, row->piece, i);
    strbuf_puts(&text, row->end);

    struct config *config = NULL;
    struct error err;
    assert_int_equal(load_bytes(text.data, text.length, &config, &err), -EINVAL);
    assert_contains(err.text, row->message);
}

int main(void)
{
    alarm(60); /* a read that blocks, or a parse that goes quadratic, fails instead of hanging */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_missing_file),
        cmocka_unit_test(test_utf16),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    RUN_TABLE(failures, test_kind, kinds);
    RUN_TABLE(failures, test_limit, limits);
    return failures != 0;
}
