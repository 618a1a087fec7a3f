/* `tessel exec`: the daemon makes this very process part of the job, and it becomes the command. */
#include <string.h>

#include "base/clock.h"
#include "host/exec/command.h"
#include "ui/cli/jobs.h"

/* A job is shown as running a moment before its shim is ready. */
enum { START_TIMEOUT_MS = 15000, RETRY_MS = 10 };

static int enter(const char *word, json_t **ret, struct error *err)
{
    AUTO_CHOICE struct choice choice = { 0 };
    if (selector_add_ids(&choice.selector, word, err) < 0 ||
        client_open(CLIENT_START_DAEMON, &choice.client, err) < 0)
        return error_result(err);
    for (int64_t deadline = clock_steady_ms() + START_TIMEOUT_MS;; clock_sleep_ms(RETRY_MS)) {
        json_t *params = json_pack("{so}", "select", selector_to_json(&choice.selector));
        int result = client_call_retrying(choice.client, "enter", params, ret, err);
        if (result != -EBUSY || clock_steady_ms() > deadline)
            return result;
    }
}

int cmd_exec(const struct args *args, struct error *err)
{
    if (!args->n_words)
        return error_set(err, EINVAL, "say which job, as in `tessel exec 42 nvidia-smi`");
    AUTO_STRV struct strv command = { 0 };
    for (size_t i = 1; i < args->n_words; i++)
        if (i > 1 || strcmp(args->words[i], "--") != 0)
            strv_add(&command, args->words[i]);
    const char *shell = getenv("SHELL");
    if (!command.count)
        strv_add(&command, shell && *shell ? shell : "/bin/sh");

    AUTO_JSON json_t *grant = NULL;
    if (enter(args->words[0], &grant, err) < 0)
        return error_result(err);
    command_exec(command.items, command_env_with(grant).items, NULL);
}
