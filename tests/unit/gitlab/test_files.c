/* Tokens and variables, as people save them. */
#include "base/os/file.h"
#include "gitlab/common/variables.h"
#include "gitlab/runner/secrets.h"
#include "unit.h"

#define BYTES(literal)                                                                             \
    {                                                                                              \
        .data = (literal), .length = sizeof(literal) - 1                                           \
    }

struct file_case {
    const char *name;
    struct strbuf content;
    const char *result; /* NULL if it is refused */
    const char *message;
};

static const struct file_case tokens[] = {
    { "Notepad's", BYTES("\ufeffglrt-a\r\n"), "glrt-a" },
    { "padded", BYTES("\n\t glrt-a \t\n\n"), "glrt-a" },
    { "with comments", BYTES("# large\r#\n glrt-a # until May\n"), "glrt-a" },
    { "only a comment", BYTES("# glrt-a") },
    { "UTF-16", BYTES("\xff\xfeg\0l\0") },
    { "UTF-16 with no mark", BYTES("g\0l\0") },
    { "with a no-break space", BYTES("glrt-a\u00a0\n") },
};

static void test_token(void **state)
{
    const struct file_case *row = *state;
    AUTO_CLOSE int file = file_in_memory(&row->content);
    AUTO_FREE char *token = token_read(file);
    assert_string_equal(token ?: "(none)", row->result ?: "(none)");
}

/* The result is "$A|$B". */
static const struct file_case environments[] = {
    { "Notepad's", BYTES("\ufeffA=1\r\nB=2\r\n"), "1|2" },
    { "CR alone", BYTES("# note\rA=1\rB=2\r"), "1|2" },
    { "padded", BYTES("\n\tA\t= 1 \n\n B =\"2\"\t"), "1|2" },
    { "a value in Latin-1", BYTES("A=caf\xe9\nB=2"), "caf\xe9|2" },
    { "a name in Latin-1", BYTES("A=1\r\n\xe9=2"), .message = ":2: this is not NAME=VALUE" },
    { "a shell's", BYTES("A=1\r\n\r\nexport B=2"), .message = ":3: this is not NAME=VALUE" },
    { "UTF-16", BYTES("A\0=\0"), .message = "save it as UTF-8" },
};

static void test_environment(void **state)
{
    const struct file_case *row = *state;
    AUTO_CLOSE int file = file_in_memory(&row->content);
    AUTO_JSON json_t *runner =
        json_pack("{so}", "environment_file", json_sprintf("/proc/self/fd/%d", file));
    struct error err;
    assert_int_equal(environment_file_load(runner, &err), row->result ? 0 : -EINVAL);
    if (!row->result) {
        assert_contains(err.text, row->message);
        return;
    }
    AUTO_JSON json_t *variables = variables_gather(NULL, runner, NULL, "");
    AUTO_FREE char *values = variables_expand(variables, "$A|$B");
    assert_string_equal(values, row->result);
}

static void test_endless_files(void **state)
{
    AUTO_JSON json_t *runner =
        json_pack("{ss ss}", "environment_file", "/dev/zero", "ca_file", "/dev/zero");
    struct error err;
    assert_int_equal(environment_file_load(runner, &err), -EINVAL);
    assert_contains(err.text, "/dev/zero:1: this is UTF-16");
    assert_int_equal(runner_load_ca(runner, &err), -EINVAL);
    assert_contains(err.text, "/dev/zero:1: this is UTF-16");
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(test_endless_files) };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    RUN_TABLE(failures, test_token, tokens);
    RUN_TABLE(failures, test_environment, environments);
    return failures != 0;
}
