/* `tessel run`: an attached job, which ends as its command would have without tessel. */
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/paths.h"
#include "host/exec/command.h"
#include "host/exec/port.h"
#include "model/mark.h"
#include "ui/cli/attach.h"
#include "ui/cli/parent.h"
#include "ui/cli/submission.h"
#include "ui/term/job_words.h"
#include "ui/term/term.h"

/* A shorter wait is not worth a remark. */
enum { QUIET_WAIT_MS = 500 };
enum { LOOK_AGAIN_MS = 50 };

/* With a terminal the command must stay in the foreground's process group, and timeout then signals
 * only the command itself. */
static void add_time_limit(int64_t ms, struct strv *out)
{
    AUTO_CLOSE int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    strv_add_all(out, (const char *[]){ "timeout", "--verbose", "--kill-after=10",
                                        terminal >= 0 ? "--foreground" : NULL, NULL });
    strv_add_owned(out, xasprintf("%" PRId64 ".%03d", ms / SECOND_MS, (int)(ms % SECOND_MS)));
}

/* There is no shim to hold the claim, so the command inherits it. */
static void claim_port(const struct spec *spec, struct strv *command)
{
    struct error err;
    int port, claim = port_claim(spec->key, &port, &err);
    if (claim < 0)
        command_fail(NULL, EXIT_TESSEL_FAILED, "%s", err.text);
    fcntl(claim, F_SETFD, 0);
    setenv(PORT_NAME, format_integer(port).text, 1);
    attach_give_port(command, port);
}

/* Its own job may hold the very room that it would wait for. */
static _Noreturn void run_in_enclosing_job(const struct spec *spec)
{
    const struct needs *needs = &spec->needs;
    if (spec->parts.count)
        command_fail(NULL, EXIT_TESSEL_FAILED,
                     "inside a job, `run` cannot start a container; use `tessel submit --image`");
    if (needs_ask_for_room(needs) || spec->hold || rules_are_set(&spec->rules))
        term_say("inside a job, `run` uses that job's grant; of its own options only -t applies");
    struct strv command = { 0 };
    if (needs->time_ms)
        add_time_limit(needs->time_ms, &command);
    strv_add_all(&command, (const char *const *)spec->command.items);
    if (spec->wants_port)
        claim_port(spec, &command);
    command_exec(command.items, environ, NULL);
}

/* The daemon's warnings may say what the job waits for, and once is enough. */
static bool has_told_why;

static void tell_warnings(const json_t *reply)
{
    struct short_text start = format_short("job %" PRId64 " ", json_get_int(reply, "id"));
    JSON_FOREACH(warning, json_object_get(reply, "warnings"))
        has_told_why |=
            strncmp(json_string_value(warning) ?: "", start.text, strlen(start.text)) == 0;
    submission_warn(reply);
}

static int remark_on_wait(struct attachment *attachment, struct error *err)
{
    (void)err;
    attachment->patience_ms = -1;
    AUTO_JSON json_t *job = attach_fetch_job(attachment);
    AUTO_FREE char *reason = json_get_text(json_object_get(job, "reason"), "text");
    if (reason && !has_told_why)
        term_say("job %" PRId64 " %s", attachment->id, reason);
    return 0;
}

static void print_finished_job(const struct attachment *attachment)
{
    AUTO_JSON json_t *job = attach_fetch_job(attachment);
    /* The daemon may yet be looking at its cards, or running the after_job hook. */
    while (job && !job_state_is_final(job_state_of(job))) {
        clock_sleep_ms(LOOK_AGAIN_MS);
        json_decref(job);
        job = attach_fetch_job(attachment);
    }
    AUTO_STRBUF struct strbuf line = { 0 };
    json_write_line(&line, job ?: json_null());
    fprintf(stderr, "%s\n", line.data);
}

static int conclude(const struct attachment *job)
{
    int status = job->status;
    enum reason_code code = job->outcome.reason.code;
    if (code && code != REASON_START_FAILED) /* of which the command's process has spoken */
        term_say("job %" PRId64 " %s%s", job->id, code == REASON_CANCELLED ? "was " : "",
                 job->outcome.reason.text);
    if (code == REASON_CANCELLED && status == 0) /* or `tessel run train && deploy` would go on */
        return EXIT_TESSEL_FAILED;
    if (code == REASON_OUT_OF_MEMORY &&
        status == 0) /* a shell outlived the process that was killed */
        return 128 + SIGKILL;
    return code == REASON_TIME_LIMIT ? EXIT_TIME_LIMIT : parent_mirror(status);
}

int cmd_run(const struct args *args, struct error *err)
{
    AUTO(spec_free) struct spec spec = { .attached = true };
    AUTO(paths_free) struct paths paths = { 0 };
    if (submission_read(args, &spec, err) < 0 || paths_find(&paths, err) < 0)
        return error_result(err);
    if (args_has(args, OPT_DRY_RUN))
        return submission_forecast(args, &spec, err);
    if (mark_enclosing_job(paths.state))
        run_in_enclosing_job(&spec);

    struct attachment job = { &spec, .waiting = remark_on_wait,
                              .patience_ms = isatty(STDERR_FILENO) ? QUIET_WAIT_MS : -1,
                              .accepted = tell_warnings };
    if (attach_run(&job, err) < 0) {
        if (err->code == EDEADLK) /* the daemon knows a job by more than its environment */
            run_in_enclosing_job(&spec);
        return error_result(err);
    }
    if (args_has(args, OPT_JSON))
        print_finished_job(&job);
    return conclude(&job);
}
