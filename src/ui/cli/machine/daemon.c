#include <inttypes.h>

#include "ui/cli/jobs.h"
#include "ui/cli/machine/handover.h"

enum { START, STOP, STATUS, RUN, ANCHOR, LOGINS };

static void print_absent(const struct args *args)
{
    if (args_has(args, OPT_JSON))
        json_print(json_pack("{sb sn}", "running", false, "pid"));
    else
        puts("the daemon is not running");
}

static void print_present(const struct args *args, const json_t *daemon)
{
    if (json_get_string(daemon, "warning"))
        term_say("%s", json_get_string(daemon, "warning"));
    if (args_has(args, OPT_JSON)) {
        json_t *json = json_pack("{sb}", "running", true);
        json_object_update(json, (json_t *)daemon);
        json_print(json);
        return;
    }
    term_line("the daemon is running: pid %" PRId64 ", tessel %s, state in %s",
              json_get_int(daemon, "pid"), json_get_string(daemon, "version"),
              json_show(daemon, "state_dir").text);
    if (json_get_string(daemon, "dashboard"))
        printf("the dashboard is at %s\n", json_get_string(daemon, "dashboard"));
}

static void print_stopped(const struct args *args, const json_t *result)
{
    int64_t jobs = json_get_int(result, "running");
    if (args_has(args, OPT_JSON))
        print_absent(args);
    else if (jobs)
        printf("the daemon is stopped; %" PRId64 " running job%s on\n", jobs,
               jobs == 1 ? " goes" : "s go");
    else
        puts("the daemon is stopped");
}

static int start(const struct args *args, struct error *err)
{
    AUTO_JSON json_t *result = NULL;
    if (daemon_ask("ping", NULL, &result, err) < 0)
        return error_result(err);
    print_present(args, result);
    return 0;
}

static int ask_existing(const struct args *args, bool stop, struct error *err)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *result = NULL;
    int failure = -ECONNRESET;
    /* A daemon that drops the connection may only be starting again. */
    for (int tries = 0; failure == -ECONNRESET && tries < 3; tries++) {
        client_close(TAKE(client));
        failure = client_open(CLIENT_EXISTING_DAEMON, &client, err)
                      ?: client_call(client, stop ? "stop" : "ping", NULL, &result, err);
    }
    if (failure == -ECONNREFUSED || failure == -ECONNRESET) {
        print_absent(args);
        return stop ? 0 : EXIT_FAILURE;
    }
    if (failure)
        return failure;
    if (stop)
        client_await_hangup(client);
    (stop ? print_stopped : print_present)(args, result);
    return 0;
}

int cmd_daemon(const struct args *args, struct error *err)
{
    static const char *const actions[] = { "start",  "stop",   "status", "run",
                                           "anchor", "logins", NULL };
    int action = args_action(args, actions, 0, err);
    if (action < 0)
        return action;
    if (action == START)
        return start(args, err);
    if (action < RUN)
        return ask_existing(args, action == STOP, err);
    AUTO(paths_free) struct paths paths = { 0 };
    if (paths_find(&paths, err) < 0)
        return error_result(err);
    return hand_over(ARGV("tesseld", action == RUN ? "foreground" : actions[action], paths.config,
                          paths.state, args_has(args, OPT_JSON) ? "json" : NULL),
                     err);
}
