#include <unistd.h>

#include "base/paths.h"
#include "base/strv.h"
#include "cli/cli.h"

int cmd_simulate(const struct args *args, struct error *err)
{
    AUTO_FREE char *program = NULL;
    if (args->n_words)
        return error_set(
            err, EINVAL,
            "give --history, or name the trace with --swf, or with --nodes and --pods");
    if (program_find("tessel-simulate", &program, err) < 0)
        return error_result(err);
    AUTO_STRV struct strv argv = { 0 };
    strv_add(&argv, "tessel-simulate");
    for (const struct given_option *it = args->given; it != args->given + args->n_given; it++)
        strv_add_owned(&argv, xasprintf("--%s%s%s", options[it->id].name, it->value ? "=" : "",
                                        it->value ?: ""));
    execv(program, argv.items);
    return error_set(err, EIO, "cannot run %s: %m", program);
}
