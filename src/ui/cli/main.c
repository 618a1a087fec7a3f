#include <string.h>
#include <unistd.h>

#include "base/os/file.h"
#include "base/os/paths.h"
#include "host/exec/command.h"
#include "ui/cli/cli.h"
#include "ui/term/term.h"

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

#ifdef QUICK_CLIENT
/* With no HOME, the user would have to be looked up. */
static void hand_over_unless_quick(char **argv)
{
    const char *name = argv[0] && argv[1] ? argv[1] : "", *home = getenv("HOME") ?: "";
    if ((strcmp(name, "run") == 0 || strcmp(name, "submit") == 0) && home[0] == '/')
        return;
    AUTO_FREE char *program = NULL;
    struct error err;
    if (program_find("tessel-cli", &program, &err) == 0 && execv(program, argv) < 0)
        error_format(&err, EIO, "cannot run %s: %m", program);
    term_say("%s", err.text);
    exit(strcmp(name, "run") == 0 || strcmp(name, "exec") == 0 ? EXIT_TESSEL_FAILED : EXIT_FAILURE);
}
#endif

int main(int argc, char **argv)
{
#ifdef QUICK_CLIENT
    hand_over_unless_quick(argv);
#endif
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
