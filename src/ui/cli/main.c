#include <string.h>
#include <unistd.h>

#include "api/failure.h"
#include "base/os/file.h"
#include "base/os/paths.h"
#include "host/exec/command.h"
#include "ui/cli/cli.h"
#include "ui/cli/remote/route.h"
#include "ui/term/term.h"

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

#ifdef QUICK_CLIENT
static _Noreturn void hand_over(char **argv, const char *name)
{
    AUTO_FREE char *program = NULL;
    struct error err;
    if (program_find("tessel-cli", &program, &err) == 0 && execv(program, argv) < 0)
        error_format(&err, EIO, "cannot run %s: %m", program);
    failure_print(&err, mentions_json(argv));
    exit(strcmp(name, "run") == 0 || strcmp(name, "exec") == 0 ? EXIT_TESSEL_FAILED : EXIT_FAILURE);
}

/* With no HOME, the user would have to be looked up. */
static char **find_words(char **argv)
{
    const char *name = argv[0] && argv[1] ? argv[1] : "", *home = getenv("HOME") ?: "";
    if ((strcmp(name, "run") != 0 && strcmp(name, "submit") != 0) || home[0] != '/')
        hand_over(argv, name);
    return argv + 1;
}

static int run_command(char **argv, struct args *args, struct error *err)
{
    bool names_host = args_has(args, OPT_HOST) || getenv(HOST_VARIABLE);
    for (const struct given_option *it = args->given; it != args->given + args->n_given; it++)
        names_host |= args_is_dependency(it) && strchr(it->value, ':');
    if (names_host)
        hand_over(argv, args->command->name);
    return args->command->run(args, err);
}
#else
static char **find_words(char **argv)
{
    return route_receive(argv + (*argv != NULL));
}

static int run_command(char **argv, struct args *args, struct error *err)
{
    (void)argv;
    return route_command(args, err);
}
#endif

/* Takes the command's name out of the words, in which a -H may come before it. A bare `tessel` is
 * `tessel status`. */
static const char *take_name(char ***words)
{
    size_t before = args_count_host_words(*words);
    char *name = (*words)[before];
    if (!name || (strcmp(name, "--json") == 0 && !(*words)[before + 1]))
        return "status";
    args_put_name_first(*words, before);
    return *(*words)++;
}

static int dispatch(char **argv, char **words, struct args *args, struct error *err)
{
    const char *name = take_name(&words);
    char **rest = words + args_count_host_words(words);
    if (is_any_of(name, "--version", "-V", "version")) {
        if (rest != words)
            return error_set(err, EINVAL,
                             "for another machine's, use `tessel -H HOST daemon "
                             "status`, or `ssh HOST tessel --version`");
        puts("tessel " TESSEL_VERSION);
        return 0;
    }
    bool help = is_any_of(name, "--help", "-h", "help");
    if (help && !*rest) {
        help_overview(stdout);
        return 0;
    }
    if (command_find(help ? *rest : name, &args->command, err) < 0 ||
        (!help && args_parse(args->command, words, args, err) < 0))
        return error_result(err);
    if (help || args_has(args, OPT_HELP)) {
        help_command(args->command, stdout);
        return 0;
    }
    return run_command(argv, args, err);
}

int main(int argc, char **argv)
{
    (void)argc;
    reserve_standard_fds();
    char **words = find_words(argv);
    AUTO(args_free) struct args args = { 0 };
    struct error err;
    int status = dispatch(argv, words, &args, &err);
    if (status >= 0 && (fflush(stdout) != 0 || ferror(stdout)))
        status = error_set(&err, EIO, "cannot write the output: %m");
    if (status >= 0)
        return status;
    const struct command *command = args.command;
    AUTO_FREE char *text = term_adapt_hints(err.text);
    error_format(&err, err.code, "%s", text);
    failure_print(&err, command ? args_has(&args, OPT_JSON) : mentions_json(words));
    /* 1 and 2 could be the command's own. */
    if (command && (command->run == cmd_run || command->run == cmd_exec ||
                    command->run == cmd_shell || command->run == cmd_attach))
        return EXIT_TESSEL_FAILED;
    return err.code == EINVAL ? EXIT_USAGE : err.code == EUNREACHED ? EXIT_UNREACHED : EXIT_FAILURE;
}
