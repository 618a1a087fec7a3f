/* Command lines become options and words, or an error that says what to type. */
#include "ui/cli/cli.h"
#include "unit.h"

static const struct args_case {
    const char *name;
    char *argv[8];
    const char *expected; /* the options, '|' and the words; or the error's start */
} cases[] = {
    { "long options", { "run", "--cpus", "2", "--mem=1G", "a" }, "cpus=2 mem=1G | a" },
    { "short options", { "run", "-c2", "-m=1G", "-g", "1", "a" }, "cpus=2 mem=1G gpus=1 | a" },
    { "letters together", { "logs", "-afn5" }, "all follow tail=5 |" },
    { "a command keeps its options", { "run", "a", "-c", "2" }, "| a -c 2" },
    { "options may follow ids", { "edit", "1", "-t", "2h", "3" }, "time=2h | 1 3" },
    { "two dashes end options", { "ls", "--", "--all" }, "| --all" },
    { "one dash is a word", { "ls", "-" }, "| -" },
    { "a negative value", { "run", "--priority", "-1" }, "priority=-1 |" },
    { "the same value twice", { "run", "-c2", "--cpus=2" }, "cpus=2 |" },
    { "an option that repeats", { "run", "--tag=a", "--tag=b" }, "tag=a tag=b |" },
    { "two values", { "run", "-c2", "-c3" }, "--cpus is given twice, as '2' and as '3'" },
    { "no value", { "run", "--mem" }, "--mem needs a value" },
    { "an option as a value", { "run", "--name", "--hold" }, "--name needs a value" },
    { "a value for a flag", { "run", "--hold=no" }, "--hold takes no value" },
    { "an abbreviation", { "run", "--cpu" }, "unknown option '--cpu'; did you mean '--cpus'?" },
    { "one dash too few",
      { "run", "-gpus", "1" },
      "unknown option '-gpus'; did you mean '--gpus'?" },
    { "another command's option", { "run", "-o", "log" }, "unknown option '-o'; see `tessel run" },
    { "a misspelt command", { "sumbit" }, "unknown command 'sumbit'; did you mean 'submit'?" },
    { "another tool's command", { "squeue" }, "unknown command 'squeue'; did you mean 'ls'?" },
    { "an option first", { "-g" }, "'-g' must come after a command" },
};

static void test_parse(void **state)
{
    const struct args_case *row = *state;
    const struct command *command;
    AUTO(args_free) struct args args = { 0 };
    AUTO_STRBUF struct strbuf text = { 0 };
    struct error err;
    if (command_find(row->argv[0], &command, &err) < 0 ||
        args_parse(command, (char **)row->argv + 1, &args, &err) < 0) {
        assert_int_equal(err.code, EINVAL);
        assert_contains(err.text, row->expected);
        return;
    }
    for (size_t i = 0; i < args.n_given; i++)
        strbuf_printf(&text, "%s%s%s ", args.given[i].option->name, args.given[i].value ? "=" : "",
                      args.given[i].value ?: "");
    strbuf_puts(&text, "|");
    for (size_t i = 0; i < args.n_words; i++)
        strbuf_printf(&text, " %s", args.words[i]);
    assert_string_equal(text.data, row->expected);
}

/* A command's options come from three tables, and only the first of two alike could be typed. */
static void test_no_command_has_a_name_or_a_letter_twice(void **state)
{
    for (const struct command *command = commands; command->name; command++) {
        const struct option *known[COMMAND_OPTIONS_MAX];
        for (size_t i = 0, count = command_options(command, known); i < count; i++) {
            for (size_t j = 0; j < i; j++) {
                assert_string_not_equal(known[i]->name, known[j]->name);
                assert_true(!known[i]->letter || known[i]->letter != known[j]->letter);
            }
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(
        test_no_command_has_a_name_or_a_letter_twice) };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    RUN_TABLE(failures, test_parse, cases);
    return failures != 0;
}
