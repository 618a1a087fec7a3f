#include "cli/cli.h"
#include "cli/handover.h"

int cmd_web(const struct args *args, struct error *err)
{
    if (args->n_words)
        return error_set(err, EINVAL, "to choose the address, type `tessel web --listen %.60s`",
                         args->words[0]);
    return hand_over(ARGV("tessel-web", "here", args_value(args, OPT_LISTEN) ?: "127.0.0.1:0",
                          args_has(args, OPT_JSON) ? "json" : "text"),
                     err);
}
