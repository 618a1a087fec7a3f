#include "ui/cli/remote/near.h"

#include <string.h>
#include <sys/random.h>
#include <sysexits.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/address.h"
#include "ui/cli/machine/handover.h"
#include "ui/cli/parent.h"
#include "ui/cli/remote/relay.h"
#include "ui/cli/remote/request.h"
#include "ui/term/term.h"

enum {
    TRIES = 4,
    RETRY_PAUSE_MS = 500,
    /* Below the ports that Linux gives out by itself, so that few are taken. */
    FIRST_WEB_PORT = 20000,
    WEB_PORTS = 12000,
    WAIT_OVERTIME_MS = 10000,
};

/* The far end serves on a port that is chosen here, since ssh must know it before it starts. */
static int plan_web(const struct args *args, json_t *request, char **ret_forward, struct error *err)
{
    AUTO_CLOSE int listener = address_listen(args_value(args, OPT_LISTEN) ?: "127.0.0.1:0", err);
    if (listener < 0)
        return listener;
    union address address = address_of(listener);
    if (!address_is_loopback(&address))
        return error_set(err, EINVAL,
                         "with -H, --listen takes a loopback address of this machine; to let "
                         "others in, set web.listen in the configuration there");
    uint16_t chance = 0;
    (void)!getrandom(&chance, sizeof chance, 0);
    AUTO_FREE char *here = address_for_visitors(&address);
    AUTO_FREE char *there = xasprintf("127.0.0.1:%d", FIRST_WEB_PORT + chance % WEB_PORTS);
    json_object_set_new(request, "web", json_pack("[ss]", there, here));
    *ret_forward = xasprintf("%s:%s", here, there);
    return 0;
}

/* The far end keeps --timeout itself, but cannot if it hangs. */
static int64_t deadline_of(const struct args *args)
{
    const char *timeout = args_value(args, OPT_TIMEOUT);
    struct error ignored;
    int64_t span;
    return timeout && parse_span(timeout, &span, &ignored) == 0
               ? clock_steady_ms() + span + WAIT_OVERTIME_MS
               : NEVER;
}

/* `err` says that the connection was lost, after the command had been sent. */
static int tell_consequence(const struct args *args, const struct relay *relay, const char *key,
                            struct error *err)
{
    const char *host = relay->host;
    if (key && !relay->printed)
        return error_set(err, EUNREACHED,
                         "%s; the job may have been submitted. To be sure of just one, give the "
                         "same command again with `-H %s --key %s`",
                         err->text, host, key);
    if (args->command->run == cmd_shell || args->command->run == cmd_attach)
        return error_set(err, EUNREACHED,
                         "%s; the shell goes on: `tessel -H %s ls` has its id, for `tessel attach`",
                         err->text, host);
    if (key)
        return error_set(err, EUNREACHED, "%s; the job was submitted, and goes on", err->text);
    if (args->command->run == cmd_run)
        return error_set(err, EUNREACHED,
                         "%s, which ends the job; `tessel shell` and `tessel submit` outlast that",
                         err->text);
    return error_set(err, EUNREACHED, "%s; `tessel -H %s ls` shows how its jobs stand", err->text,
                     host);
}

static bool may_repeat(const struct args *args, const struct relay *relay)
{
    return relay->was_sent && (args->command->run == cmd_submit || !relay->printed);
}

/* `key` is NULL for a command that must not be repeated. */
static int relay_with_retries(struct relay *relay, const struct args *args, const json_t *request,
                              const char *key, struct error *err)
{
    int result = relay_run(relay, json_copy((json_t *)request), err);
    for (int tries = 1; result == -EUNREACHED && key && may_repeat(args, relay) && tries < TRIES;
         tries++) {
        if (tries == 1)
            term_say("%s; trying again, which makes no second job", err->text);
        clock_sleep_ms((int64_t)(tries - 1) * RETRY_PAUSE_MS);
        result = relay_run(relay, json_copy((json_t *)request), err);
    }
    if (result == -EUNREACHED && relay->was_sent)
        return tell_consequence(args, relay, key, err);
    if (result == -EUNREACHED && key)
        return error_set(err, EUNREACHED, "nothing was submitted: %s", err->text);
    return result;
}

int near_run(const char *host, const struct args *args, const json_t *base, struct error *err)
{
    command_fn *run = args->command->run;
    AUTO_FREE char *key = xstrdup(args_value(args, OPT_KEY));
    if ((run == cmd_submit || run == cmd_shell) && !key && !args_has(args, OPT_DRY_RUN) &&
        submit_make_key(&key, err) < 0)
        return error_result(err);
    AUTO_FREE char *option = key ? xasprintf("--key=%s", key) : NULL;
    AUTO_JSON json_t *request = request_for(base, host, args, ARGV(option));
    AUTO_FREE char *forward = NULL;
    if (run == cmd_web && plan_web(args, request, &forward, err) < 0)
        return error_result(err);

    struct relay relay = {
        .host = host,
        .forward = forward,
        .reads_stdin = request_reads_stdin(args),
        .runs_job = run != cmd_submit && run != cmd_shell && args->command->wraps_command,
        .takes_screen = run == cmd_shell || run == cmd_attach || run == cmd_top,
        .prints_ids = run == cmd_submit,
        .deadline = deadline_of(args),
    };
    int status = relay_with_retries(&relay, args, request, key, err);
    if (status == -ETIME) {
        failure_print(err, args_has(args, OPT_JSON));
        return EX_TEMPFAIL;
    }
    return status < 0 ? status : parent_mirror(status);
}
