#include <string.h>
#include <unistd.h>

#include "api/failure.h"
#include "base/os/file.h"
#include "base/os/paths.h"
#include "host/exec/command.h"
#include "ui/cli/cli.h"

static bool is_any_of(const char *word, const char *a, const char *b, const char *c)
{
    return strcmp(word, a) == 0 || strcmp(word, b) == 0 || strcmp(word, c) == 0;
}

/* For a command line that cannot be parsed. */
static bool mentions_json(char *const *argv)
{
    while (*argv && strcmp(*argv, "--json") != 0)
        argv++;
    return *argv;
}

static int dispatch(char **argv, struct args *args, struct error *err)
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
    if (command_find(help ? *argv : name, &args->command, err) < 0 ||
        (!help && args_parse(args->command, argv, args, err) < 0))
        return error_result(err);
    if (help || args_has(args, OPT_HELP)) {
        help_command(args->command, stdout);
        return 0;
    }
    return args->command->run(args, err);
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
    failure_print(&err, mentions_json(argv));
    exit(strcmp(name, "run") == 0 || strcmp(name, "exec") == 0 ? EXIT_TESSEL_FAILED : EXIT_FAILURE);
}
#endif

int main(int argc, char **argv)
{
#ifdef QUICK_CLIENT
    hand_over_unless_quick(argv);
#endif
    reserve_standard_fds();
    AUTO(args_free) struct args args = { 0 };
    struct error err;
    int status = dispatch(argv + (argc > 0), &args, &err);
    if (status >= 0 && (fflush(stdout) != 0 || ferror(stdout)))
        status = error_set(&err, EIO, "cannot write the output: %m");
    if (status >= 0)
        return status;
    const struct command *command = args.command;
    failure_print(&err, command ? args_has(&args, OPT_JSON) : mentions_json(argv));
    /* 1 and 2 could be the command's own. */
    if (command && (command->run == cmd_run || command->run == cmd_exec ||
                    command->run == cmd_shell || command->run == cmd_attach))
        return EXIT_TESSEL_FAILED;
    return err.code == EINVAL ? EXIT_USAGE : EXIT_FAILURE;
}
