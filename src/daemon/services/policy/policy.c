#include "daemon/services/policy/policy.h"

#include <unistd.h>

#include "base/log.h"
#include "base/os/lines.h"
#include "daemon/core/accounts.h"
#include "daemon/core/settings.h"
#include "daemon/process/children.h"
#include "daemon/services/timer.h"

enum { ASK_EVERY_MS = 3000, RETRY_MS = 1000, ANSWER_MAX_BYTES = 4 << 20 };

struct policy {
    struct daemon *daemon;
    struct timer *timer;
    json_t *ids;      /* of the last question */
    uint64_t changes; /* the daemon's, when last looked at */
    bool stirred, asking;
    bool failed;  /* last time */
    bool resting; /* after that, until the timer */
};

static void on_timer(void *argument)
{
    struct policy *policy = argument;
    policy->stirred = true;
    policy->resting = false;
}

static void *create(struct daemon *daemon)
{
    struct policy *policy = xcalloc(1, sizeof *policy);
    policy->daemon = daemon;
    policy->ids = json_object();
    policy->timer = timer_new(daemon_loop(daemon), on_timer, policy);
    return policy;
}

/* A script that is running is killed. */
static void configure(void *context, const json_t *resolved)
{
    (void)resolved;
    struct policy *policy = context;
    children_cancel(daemon_children(policy->daemon), policy);
    policy->asking = policy->failed = policy->resting = false;
}

static void destroy(void *context)
{
    struct policy *policy = context;
    configure(policy, NULL);
    timer_free(policy->timer);
    json_decref(policy->ids);
    free(policy);
}

static void give_verdict(struct policy *policy, const struct answer *answer, const char *failure)
{
    struct daemon *daemon = policy->daemon;
    if (failure && !policy->failed)
        log_line("the policy script %s", failure);
    policy->failed = policy->resting = failure != NULL;
    struct verdict verdict = { answer->picks, failure ? 0 : answer->count, failure,
                               daemon_config(daemon)->policy.on_error == ON_ERROR_BUILTIN };
    if (!daemon_stall(daemon) && !daemon_is_stopping(daemon) && daemon_may_start(daemon))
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
    timer_set(policy->timer, failure ? RETRY_MS : ASK_EVERY_MS);
}

static void ask(struct policy *policy)
{
    struct daemon *daemon = policy->daemon;
    const struct strv *command = &daemon_config(daemon)->policy.command;
    struct error err;
    if (settings_check_policy(daemon_config(daemon), &err) < 0) {
        error_format(&err, EPERM, "is refused: %s", err.text);
        on_answer(policy, err.text, NULL);
        return;
    }
    AUTO_FREE char *folder = settings_folder(daemon_config(daemon));
    AUTO_FREE char *beside_config = xasprintf("%s%s", folder, command->items[0]);
    AUTO_FREE char **argv = xmemdup(command->items, (command->count + 1) * sizeof *argv);
    if (!strchr(argv[0], '/') && access(beside_config, F_OK) == 0)
        argv[0] = beside_config;
    char *env[] = { "PATH=/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8", NULL };

    json_object_clear(policy->ids);
    AUTO_JSON json_t *question = policy_question(daemon, policy->ids);
    AUTO_STRBUF struct strbuf input = { 0 };
    lines_encode(&input, question);
    AUTO(identity_free) struct identity identity = settings_policy_user(daemon);
    struct child_order order = { .argv = argv,
                                 .env = env,
                                 .cwd = folder,
                                 .input = &input,
                                 .timeout_ms = daemon_config(daemon)->policy.timeout_ms,
                                 .output_limit = ANSWER_MAX_BYTES,
                                 .identity = daemon_is_shared(daemon) ? &identity : NULL };
    children_start(daemon_children(daemon), &order, on_answer, policy);
    policy->asking = true;
}

static void after_commit(void *context)
{
    struct policy *policy = context;
    policy->stirred |= policy->changes != daemon_changes(policy->daemon);
    policy->changes = daemon_changes(policy->daemon);
    if (!daemon_may_start(policy->daemon) || !daemon_config(policy->daemon)->policy.command.count ||
        !policy->stirred || policy->asking || policy->resting)
        return;
    policy->stirred = false;
    if (sched_has_candidates(daemon_sched(policy->daemon)))
        ask(policy);
    else if (policy->failed) /* or the built-in order would start every later job unasked */
        give_verdict(policy, &(struct answer){ 0 }, NULL);
}

const struct service policy_service = {
    .name = "policy",
    .create = create,
    .destroy = destroy,
    .configure = configure,
    .after_commit = after_commit,
};
