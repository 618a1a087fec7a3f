/* tessel-ci: started in place of a CI job's command, with the descriptors of exec/ci.h. */
#include <fcntl.h>
#include <locale.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "gitlab/common/variables.h"
#include "gitlab/executor/job.h"
#include "host/exec/ci.h"
#include "host/exec/command.h"

static int open_job(struct job *job, const json_t *facts, struct error *err)
{
    for (int fd = CI_ORDER_FD; fd <= CI_KEEPER_FD; fd++)
        fcntl(fd, F_SETFD, FD_CLOEXEC);
    if (watch_begin(job, err) < 0 || flock(CI_TRACE_FD, LOCK_EX) < 0 ||
        journal_load(&job->journal, err) < 0 ||
        needs_from_json(json_object_get(facts, "needs"), &job->needs, err) < 0 ||
        variables_apply_inputs(job->journal.payload, err) < 0)
        return error_result(err);
    if (journal_get(&job->journal, "started") || journal_get(&job->journal, "result"))
        return error_set(err, EALREADY, "a CI job runs only once; retry it in GitLab");
    if (!journal_note_sync(&job->journal, "started", json_true()))
        return error_set(err, EIO, "cannot note that the job has started: %m");
    grant_from_json(json_object_get(facts, "granted"), &job->grant);
    job->payload = job->journal.payload;
    job->runner = job->journal.runner;
    job->plan = json_incref(json_object_get(job->journal.notes, "plan"));
    job->allowed = json_object_get(facts, "gitlab");
    job->contained = json_get_bool(job->plan, "contained");
    job->variables = variables_gather(job->payload, job->runner, NULL, "");
    job->trace = trace_open(&job->journal, job->variables, STDOUT_FILENO);
    job->http = (struct http_client){ job->runner, watch_must_stop, job, NULL };
    return 0;
}

int main(void)
{
    /* Both last as long as the process. */
    static struct job job = { .journal = { CI_ORDER_FD, CI_TRACE_FD, CI_NOTES_FD, .order = NULL },
                              .container = { -1, -1 } };
    static json_t *facts;
    prctl(PR_SET_DUMPABLE, 0);
    /* No program is to inherit the capability that was lent for the sandbox. */
    prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0);
    setlocale(LC_CTYPE, "C.UTF-8"); /* for the names in archives */
    facts = json_loads(getenv(CI_VARIABLE) ?: "", 0, NULL);
    unsetenv(CI_VARIABLE);
    struct error err = { .text = "tessel-ci runs a job from GitLab; see `tessel gitlab --help`" };
    if (!facts || open_job(&job, facts, &err) < 0) {
        fprintf(stderr, "tessel: %s\n", err.text);
        return EXIT_TESSEL_FAILED;
    }
    stages_run(&job);
    trace_close(&job.trace);
    http_client_free(&job.http);
    journal_note_sync(&job.journal, "result",
                      json_incref(job.result) ?: journal_result(NULL, 0, NULL));
    return job.result ? (int)MAX(json_get_int(job.result, "exit_code"), 1) : EXIT_SUCCESS;
}
