/* top and web: the two live views, each a program of its own. */
#include <unistd.h>

#include "ui/cli/jobs.h"
#include "ui/cli/machine/handover.h"

static int print_scene(struct error *err)
{
    json_t *scene = NULL;
    if (daemon_ask("scene", NULL, &scene, err) < 0)
        return error_result(err);
    json_print(scene);
    return 0;
}

int cmd_top(const struct args *args, struct error *err)
{
    if (args->n_words)
        return error_set(err, EINVAL, "top is about the machine; for a job, `tessel show %.60s`",
                         args->words[0]);
    if (args_has(args, OPT_JSON))
        return print_scene(err);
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
