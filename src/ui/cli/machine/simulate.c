#include "base/text/strv.h"
#include "ui/cli/cli.h"
#include "ui/cli/machine/handover.h"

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
