/* The commands that are programs of their own: each checks its arguments and executes one. */
#include "ui/cli/machine/handover.h"

#include <unistd.h>

#include "base/json/json.h"
#include "base/os/paths.h"
#include "base/text/strv.h"
#include "ui/cli/cli.h"
#include "ui/cli/jobs.h"

int hand_over(const char *const *argv, struct error *err)
{
    AUTO_FREE char *program = NULL;
    if (program_find(argv[0], &program, err) < 0)
        return error_result(err);
    execv(program, (char *const *)argv);
    return error_set(err, EIO, "cannot run %s: %m", program);
}

int cmd_top(const struct args *args, struct error *err)
{
    if (args->n_words)
        return error_set(err, EINVAL, "top is about the machine; for a job, `tessel show %.60s`",
                         args->words[0]);
    if (args_has(args, OPT_JSON))
        return daemon_print("scene", NULL, err);
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return error_set(err, ENOTTY,
                         "top needs a terminal; `tessel status` prints the machine once");
    return hand_over(ARGV("tessel-top"), err);
}

int cmd_web(const struct args *args, struct error *err)
{
    if (args->n_words)
        return error_set(err, EINVAL, "to choose the address, type `tessel web --listen %.60s`",
                         args->words[0]);
    return hand_over(ARGV("tessel-web", "here", args_value(args, OPT_LISTEN) ?: "127.0.0.1:0",
                          args_has(args, OPT_JSON) ? "json" : "text"),
                     err);
}

int cmd_gitlab(const struct args *args, struct error *err)
{
    enum { STATUS, REGISTER };
    static const char *const actions[] = {
        [STATUS] = "status", [REGISTER] = "register", "import", NULL
    };
    int action = args->n_words ? args_action(args, actions, 1, err) : STATUS;
    if (action < 0)
        return action;
    AUTO_JSON json_t *asked = json_pack("{s[] s[]}", "words", "class");
    if (args->n_words > 1)
        json_array_append_new(json_object_get(asked, "words"), json_from_text(args->words[1]));
    for (const struct given_option *it = args->given; it != args->given + args->n_given; it++) {
        if (action != REGISTER && it->option != &options[OPT_JSON])
            return error_set(err, EINVAL, "--%s is for `tessel gitlab register`", it->option->name);
        if (it->option == &options[OPT_CLASS])
            json_array_append_new(json_object_get(asked, "class"), json_from_text(it->value));
        else
            json_object_set_new(asked, it->option->name, json_from_text(it->value ?: ""));
    }
    AUTO_FREE char *text = json_dumps(asked, JSON_COMPACT);
    return hand_over(ARGV("tessel-gitlab", actions[action], text), err);
}

int cmd_simulate(const struct args *args, struct error *err)
{
    if (args->n_words)
        return error_set(
            err, EINVAL,
            "give --history, or name the trace with --swf, or with --nodes and --pods");
    AUTO_STRV struct strv argv = { 0 };
    strv_add(&argv, "tessel-simulate");
    for (const struct given_option *it = args->given; it != args->given + args->n_given; it++)
        strv_add_owned(
            &argv, xasprintf("--%s%s%s", it->option->name, it->value ? "=" : "", it->value ?: ""));
    return hand_over((const char *const *)argv.items, err);
}
