#include <unistd.h>

#include "api/client.h"
#include "ui/cli/cli.h"
#include "ui/cli/machine/handover.h"
#include "ui/cli/submission.h"
#include "ui/term/term.h"

enum { CHECK, SHOW, RELOAD };

static int reload(const struct args *args, struct error *err)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *result = NULL;
    if (args->n_words > 1)
        return error_set(err, EINVAL, "reload takes no file: it reads the one that `check` names");
    if (client_open(CLIENT_START_DAEMON, &client, err) < 0)
        return error_result(err);
    if (client_call_retrying(client, "reload", NULL, &result, err) < 0)
        return error_prefix(err, "the old settings stay");
    if (args_has(args, OPT_JSON))
        json_print(TAKE(result));
    else
        term_line("applied %s", json_show(result, "config").text);
    submission_warn(result);
    return 0;
}

int cmd_config(const struct args *args, struct error *err)
{
    static const char *const actions[] = { "check", "show", "reload", NULL };
    int action = args_action(args, actions, 1, err);
    if (action < 0)
        return action;
    if (action == RELOAD)
        return reload(args, err);

    /* Only the usual file may be missing. */
    const char *file = args->n_words > 1 ? args->words[1] : NULL;
    if (file && access(file, F_OK) < 0)
        return error_set(err, EIO, "cannot read %s: %m", file);
    AUTO(paths_free) struct paths paths = { 0 };
    if (!file && paths_find(&paths, err) < 0)
        return error_result(err);
    return hand_over(ARGV("tesseld", actions[action], file ?: paths.config,
                          args_has(args, OPT_JSON) ? "json" : "text"),
                     err);
}
