#include "daemon/notices.h"

#include <inttypes.h>

#include "base/lines.h"
#include "base/log.h"
#include "daemon/children.h"
#include "daemon/job_json.h"
#include "exec/command.h"
#include "model/mark.h"

enum { AT_ONCE = 4, TIMEOUT_MS = 60000, OUTPUT_MAX_BYTES = 1 << 20 };

/* How the job ended, which it may no longer show by the time that this is sent. */
struct notice {
    int64_t job;
    enum job_state state;
    int exit_code;
    char *reason;
};

void notices_add(struct daemon *daemon, const struct action *end)
{
    if (!store_job_notifies(daemon->store, end->id))
        return;
    daemon->commit_is_due = true;
    struct notices *notices = &account_of(daemon, store_job_owner(daemon->store, end->id))->notices;
    APPEND(notices->due, notices->n_due) =
        (struct notice){ end->id, end->state, end->outcome ? end->outcome->exit_code : -1,
                         xstrdup(end->reason->text) };
}

static void on_done(void *notices, const char *failure, const struct strbuf *output)
{
    (void)output;
    ((struct notices *)notices)->running--;
    if (failure)
        log_line("a job's --notify command %s", failure);
}

static void describe(const struct job_record *job, const struct notice *notice, struct strv *out)
{
    struct task task = job_record_task(job);
    task_environment(&task, out);
    strv_add(out, MARK_VARIABLE "="); /* it is no part of a job that submitted this one */
    strv_add_owned(out, xasprintf("TESSEL_JOB_ID=%" PRId64, job->id));
    strv_add_owned(out, xasprintf("TESSEL_JOB_NAME=%s", job->spec.name));
    strv_add_owned(out, xasprintf("TESSEL_STATE=%s", job_state_name(notice->state)));
    strv_add_owned(out, xasprintf("TESSEL_REASON=%s", notice->reason));
    strv_add_owned(out, notice->exit_code >= 0 ? xasprintf("TESSEL_EXIT_CODE=%d", notice->exit_code)
                                               : xstrdup("TESSEL_EXIT_CODE="));
}

static void send_one(struct daemon *daemon, struct notices *notices, const struct notice *notice)
{
    int64_t id = notice->job;
    AUTO(job_record_free) struct job_record job;
    struct error ignored;
    if (!store_load_job(daemon->store, id, JOB_FOR_LAUNCH, &job) || !job.spec.notify ||
        identity_check_login(job.submitter.identity, &ignored) < 0)
        return;
    AUTO_STRV struct strv added = { 0 };
    describe(&job, notice, &added);
    command_merge_env(&job.spec.context.env, &added, &(struct strv){ 0 });
    AUTO_JSON json_t *json =
        job_json(daemon, (struct caller){ job.submitter.uid, false }, id, VIEW_FULL);
    AUTO_STRBUF struct strbuf input = { 0 };
    lines_encode(&input, json ?: json_null());

    /* The shell enters the job's folder, so that a file server that hangs cannot stall the loop. */
    AUTO_FREE char *mask = xasprintf("%o", job.spec.context.umask);
    char *argv[] = {
        "/bin/sh",       "-c", "umask $1; cd \"$2\" && exec \"${SHELL:-/bin/sh}\" -c \"$3\"",
        "tessel-notify", mask, job.spec.cwd,
        job.spec.notify, NULL
    };
    struct child_order order = { .argv = argv,
                                 .env = job.spec.context.env.items,
                                 .cwd = "/",
                                 .input = &input,
                                 .timeout_ms = TIMEOUT_MS,
                                 .output_limit = OUTPUT_MAX_BYTES,
                                 .identity = job.submitter.identity,
                                 .context = &job.spec.context };
    children_start(daemon->children, &order, on_done, notices);
    notices->running++;
}

void notices_send(struct daemon *daemon)
{
    MAP_FOREACH(struct account, account, &daemon->accounts) {
        struct notices *notices = &account->notices;
        for (; notices->running < AT_ONCE && notices->sent < notices->n_due; notices->sent++) {
            send_one(daemon, notices, &notices->due[notices->sent]);
            free(notices->due[notices->sent].reason);
        }
        if (notices->sent == notices->n_due)
            notices->sent = notices->n_due = 0;
    }
}

void notices_free(struct daemon *daemon)
{
    MAP_FOREACH(struct account, account, &daemon->accounts) {
        for (size_t i = account->notices.sent; i < account->notices.n_due; i++)
            free(account->notices.due[i].reason);
        free(account->notices.due);
    }
}
