#include <string.h>

#include "base/file.h"
#include "cli/cli.h"
#include "exec/command.h"
#include "term/term.h"

enum { EXIT_USAGE = 2 };

static bool is_any_of(const char *word, const char *a, const char *b, const char *c)
{
    return strcmp(word, a) == 0 || strcmp(word, b) == 0 || strcmp(word, c) == 0;
}

static int dispatch(char **argv, const struct command **ret_command, struct error *err)
{
    /* A bare `tessel` is `tessel status`. */
    const char *name = *argv && (argv[1] || strcmp(*argv, "--json") != 0) ? *argv++ : "status";
    if (is_any_of(name, "--version", "-V", "version")) {
        puts("tessel " TESSEL_VERSION);
        return 0;
    }
    bool help = is_any_of(name, "--help", "-h", "help");
    if (help && !*argv) {
        help_overview(stdout);
        return 0;
    }
    AUTO(args_free) struct args args = { 0 };
    if (command_find(help ? *argv : name, ret_command, err) < 0 ||
        (!help && args_parse(*ret_command, argv, &args, err) < 0))
        return error_result(err);
    if (help || args_has(&args, OPT_HELP)) {
        help_command(*ret_command, stdout);
        return 0;
    }
    return (*ret_command)->run(&args, err);
}

int main(int argc, char **argv)
{
    reserve_standard_fds();
    const struct command *command = NULL;
    struct error err;
    int status = dispatch(argv + (argc > 0), &command, &err);
    if (status >= 0 && (fflush(stdout) != 0 || ferror(stdout)))
        status = error_set(&err, EIO, "cannot write the output: %m");
    if (status >= 0)
        return status;
    term_say("%s", err.text);
    /* 1 and 2 could be the command's own. */
    if (command && (command->run == cmd_run || command->run == cmd_exec))
        return EXIT_TESSEL_FAILED;
    return err.code == EINVAL ? EXIT_USAGE : EXIT_FAILURE;
}
