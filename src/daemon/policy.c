#include "daemon/policy.h"

#include <event2/event.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/lines.h"
#include "base/log.h"
#include "base/trust.h"
#include "daemon/accounts.h"
#include "daemon/children.h"

enum { ASK_EVERY_MS = 3000, RETRY_MS = 1000, ANSWER_MAX_BYTES = 4 << 20 };

struct policy {
    struct daemon *daemon;
    struct event *timer;
    json_t *ids; /* of the last question */
    bool stirred, asking;
    bool failed;  /* last time */
    bool resting; /* after that, until the timer */
};

static void on_timer(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    struct policy *policy = argument;
    policy->stirred = true;
    policy->resting = false;
}

struct policy *policy_new(struct daemon *daemon)
{
    struct policy *policy = xcalloc(1, sizeof *policy);
    policy->daemon = daemon;
    policy->ids = json_object();
    policy->timer = evtimer_new(daemon->loop, on_timer, policy);
    return policy;
}

void policy_free(struct policy *policy)
{
    if (!policy)
        return;
    policy_reset(policy);
    event_free(policy->timer);
    json_decref(policy->ids);
    free(policy);
}

void policy_stir(struct policy *policy)
{
    policy->stirred = true;
}

void policy_reset(struct policy *policy)
{
    children_cancel(policy->daemon->children, policy);
    policy->asking = policy->failed = policy->resting = false;
}

static void give_verdict(struct policy *policy, const struct answer *answer, const char *failure)
{
    struct daemon *daemon = policy->daemon;
    if (failure && !policy->failed)
        log_line("the policy script %s", failure);
    policy->failed = policy->resting = failure != NULL;
    struct verdict verdict = { answer->picks, failure ? 0 : answer->count, failure,
                               daemon->config->policy.on_error == ON_ERROR_BUILTIN };
    if (!daemon->stall.active && !daemon->stopping)
        daemon_tell(daemon, (struct sched_event){ EVENT_VERDICT, .verdict = &verdict });
}

static void on_answer(void *argument, const char *failure, const struct strbuf *output)
{
    struct policy *policy = argument;
    policy->asking = false;

    AUTO(answer_free) struct answer answer = { 0 };
    struct error err;
    if (!failure && policy_read_answer(output, policy->ids, &answer, &err) < 0)
        failure = err.text;
    give_verdict(policy, &answer, failure);
    struct timeval pause = clock_timeval(failure ? RETRY_MS : ASK_EVERY_MS);
    event_add(policy->timer, &pause);
}

static char *config_folder(const struct config *config)
{
    const char *slash = strrchr(config->path, '/');
    return slash ? xstrndup(config->path, (size_t)(slash - config->path) + 1) : xstrdup("./");
}

int policy_check_trust(const struct config *config, struct error *err)
{
    const struct strv *command = &config->policy.command;
    AUTO_FREE char *folder = config_folder(config);
    /* The program, and the script that it may interpret. */
    for (size_t i = 0, files = 0; i < command->count && files < 2; i++) {
        const char *word = command->items[i];
        AUTO_FREE char *path = xasprintf("%s%s", *word == '/' ? "" : folder, word);
        struct stat info;
        bool is_file = stat(path, &info) == 0 && S_ISREG(info.st_mode);
        if (is_file && trust_check_path(path, err) < 0)
            return error_result(err);
        files += is_file || !i;
    }
    return 0;
}

static void ask(struct policy *policy)
{
    struct daemon *daemon = policy->daemon;
    const struct strv *command = &daemon->config->policy.command;
    struct error err;
    if (policy_check_trust(daemon->config, &err) < 0) {
        error_format(&err, EPERM, "is refused: %s", err.text);
        on_answer(policy, err.text, NULL);
        return;
    }
    AUTO_FREE char *folder = config_folder(daemon->config);
    AUTO_FREE char *beside_config = xasprintf("%s%s", folder, command->items[0]);
    AUTO_FREE char **argv = xmemdup(command->items, (command->count + 1) * sizeof *argv);
    if (!strchr(argv[0], '/') && access(beside_config, F_OK) == 0)
        argv[0] = beside_config;
    char *env[] = { "PATH=/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8", NULL };

    json_object_clear(policy->ids);
    AUTO_JSON json_t *question = policy_question(daemon, policy->ids);
    AUTO_STRBUF struct strbuf input = { 0 };
    lines_encode(&input, question);
    struct child_order order = { .argv = argv,
                                 .env = env,
                                 .cwd = folder,
                                 .input = &input,
                                 .timeout_ms = daemon->config->policy.timeout_ms,
                                 .output_limit = ANSWER_MAX_BYTES,
                                 .identity =
                                     daemon_is_shared(daemon) ? &daemon->policy_identity : NULL };
    children_start(daemon->children, &order, on_answer, policy);
    policy->asking = true;
}

void policy_consider(struct policy *policy)
{
    if (!policy->daemon->config->policy.command.count || !policy->stirred || policy->asking ||
        policy->resting)
        return;
    policy->stirred = false;
    if (sched_has_candidates(policy->daemon->sched))
        ask(policy);
    else if (policy->failed) /* or the built-in order would start every later job unasked */
        give_verdict(policy, &(struct answer){ 0 }, NULL);
}
