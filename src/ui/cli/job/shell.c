/* `tessel shell` and `tessel attach`: submitted jobs with a terminal of their own. */
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "host/exec/command.h"
#include "host/exec/inherit.h"
#include "host/exec/socket_folder.h"
#include "model/mark.h"
#include "submit/code/code.h"
#include "ui/cli/job/screen.h"
#include "ui/cli/jobs.h"
#include "ui/cli/submission.h"

/* A bare shell does nothing until somebody attaches, so a forgotten one gives its grant back. */
#define ATTACH_WITHIN_MS (30 * MINUTE_MS)

enum {
    QUIET_WAIT_MS = 500,
    QUIET_END_MS = 5000,
    LOOK_MS = 100,
    START_LOOK_MS = 10,
    START_PATIENCE_MS = 90000
};

struct visit {
    struct paths paths;
    struct client *client; /* NULL until it is needed */
    int64_t id;
    json_t *job;
    bool is_new; /* this command has submitted it */
};

static volatile sig_atomic_t interrupted;

static void note_interrupt(int signal)
{
    interrupted = signal;
}

static void visit_free(struct visit *visit)
{
    paths_free(&visit->paths);
    client_close(visit->client);
    json_decref(visit->job);
}

/* Subscribes first and looks second, so that no change falls between the two. */
static int refresh(struct visit *visit, struct error *err)
{
    if (!visit->client && client_open(CLIENT_START_DAEMON, &visit->client, err) < 0)
        return error_result(err);
    client_be_patient(visit->client);
    if (!client_is_subscribed(visit->client) &&
        client_subscribe(visit->client, visit->id, visit->id, err) < 0)
        return error_result(err);
    json_decref(TAKE(visit->job));
    return jobs_fetch(visit->client, visit->id, &visit->job, err);
}

static int await_news(struct visit *visit, int timeout_ms, struct error *err)
{
    AUTO_JSON json_t *event = NULL;
    int got = client_next_event(visit->client, timeout_ms, &event, err);
    if (got == -ECONNRESET && client_reconnect(visit->client, err) == 0)
        got = 1;
    return got < 0                                       ? error_result(err)
           : got || !client_is_subscribed(visit->client) ? refresh(visit, err)
                                                         : 0;
}

static bool has_ended(const struct visit *visit)
{
    return job_state_is_final(job_state_of(visit->job));
}

/* With a second Ctrl-C, the user need not wait for the daemon. */
static _Noreturn void cancel_and_die(struct visit *visit)
{
    struct error err;
    json_t *params = json_pack("{s{s[I]}}", "select", "ids", (json_int_t)visit->id);
    if (client_call_retrying(visit->client, "cancel", params, NULL, &err) < 0)
        term_say("job %s%" PRId64 " is not cancelled: %s", term_id_prefix(), visit->id, err.text);
    else
        term_say("job %s%" PRId64 " is cancelled", term_id_prefix(), visit->id);
    raise(SIGINT);
    _exit(128 + SIGINT);
}

static int remark_on_wait(struct visit *visit, struct error *err)
{
    if (refresh(visit, err) < 0)
        return error_result(err);
    if (job_state_of(visit->job) == JOB_RUNNING || has_ended(visit))
        return 0;
    AUTO_FREE char *story = job_story(visit->job);
    term_say("job %s%" PRId64 " %s", term_id_prefix(), visit->id, story);
    if (visit->is_new)
        term_say("Ctrl-C cancels it. If you hang up it keeps its place, and `tessel attach %" PRId64
                 "` comes back",
                 visit->id);
    return 0;
}

/* *ret_socket stays NULL if the job ends first. */
static int await_terminal(struct visit *visit, char **ret_socket, struct error *err)
{
    int64_t remark_at = clock_steady_ms() + QUIET_WAIT_MS, waited_until = clock_steady_ms();
    while (!has_ended(visit)) {
        bool runs = job_state_of(visit->job) == JOB_RUNNING;
        if (interrupted)
            cancel_and_die(visit);
        if (runs && (*ret_socket = socket_folder_find_terminal(visit->paths.state, visit->id)))
            return 0;
        if (!runs)
            waited_until = clock_steady_ms();
        if (clock_steady_ms() - waited_until > START_PATIENCE_MS)
            return error_set(err, EIO,
                             "job %" PRId64 " runs, but its terminal is not in this /tmp; "
                             "`tessel exec %" PRId64 "` opens another shell in it",
                             visit->id, visit->id);
        bool remarks = !runs && clock_steady_ms() >= remark_at;
        remark_at = remarks ? NEVER : remark_at;
        if ((remarks ? remark_on_wait(visit, err)
                     : await_news(visit, runs ? START_LOOK_MS : LOOK_MS, err)) < 0)
            return error_result(err);
    }
    return 0;
}

/* tmux takes its screen away with it. */
static void print_last_screen(const struct visit *visit)
{
    struct short_text id = format_integer(visit->id);
    struct short_text rows = format_integer(MAX(term_rows(STDOUT_FILENO), 24));
    struct args args = { .given = &(struct given_option){ &options[OPT_TAIL], rows.text },
                         .n_given = 1,
                         .words = (char *[]){ id.text },
                         .n_words = 1 };
    struct error err;
    if (job_time(visit->job, "started_at") && cmd_logs(&args, &err) < 0)
        term_say("%s", err.text);
    fflush(stdout);
}

/* Returns the exit status, as `run` would. */
static int conclude(struct visit *visit, struct error *err)
{
    int result = refresh(visit, err);
    for (int64_t remark_at = clock_steady_ms() + QUIET_END_MS; result >= 0 && !has_ended(visit);) {
        if (clock_steady_ms() >= remark_at) {
            term_say("the terminal of job %s%" PRId64 " has closed; waiting for the job to end",
                     term_id_prefix(), visit->id);
            remark_at = NEVER;
        }
        result = await_news(visit, LOOK_MS, err);
    }
    if (result < 0)
        return result;
    print_last_screen(visit);
    const json_t *job = visit->job;
    if (job_state_of(job) == JOB_DONE)
        return 0;
    AUTO_FREE char *story = job_story(job);
    term_say("job %s%" PRId64 " %s", term_id_prefix(), visit->id, story);
    if (json_member_is(json_object_get(job, "reason"), "code", "time_limit"))
        return EXIT_TIME_LIMIT;
    if (json_get_int(job, "signal"))
        return 128 + (int)json_get_int(job, "signal");
    return (int)json_get_int(job, "exit_code") ?: EXIT_TESSEL_FAILED;
}

static int attach(struct visit *visit, const char *socket, struct error *err)
{
    client_close(TAKE(visit->client)); /* which nothing would read for days */
    int end = socket ? screen_attach(socket, err) : SCREEN_CLOSED;
    if (end == SCREEN_CLOSED)
        return conclude(visit, err);
    term_say("job %s%" PRId64 " goes on; `tessel attach %" PRId64
             "` comes back, and `tessel cancel "
             "%" PRId64 "` ends it",
             term_id_prefix(), visit->id, visit->id, visit->id);
    return MIN(end, 0);
}

static int refuse_json(const struct args *args, struct error *err)
{
    if (!args_has(args, OPT_JSON))
        return 0;
    return error_set(err, EINVAL, "a terminal has no --json; use `tessel show --json`");
}

static int read_spec(const struct args *args, struct spec *spec, struct error *err)
{
    char *shell = getenv("SHELL");
    shell = shell && *shell ? shell : "/bin/sh";
    struct args whole = *args;
    if (!args->n_words) {
        whole.words = &shell;
        whole.n_words = 1;
    }
    if (submission_read(&whole, spec, err) < 0)
        return error_result(err);
    spec->terminal = true;
    spec->ssh_host = spec->wants_port ? xstrdup(term_host()) : NULL;
    spec->attach_ms = args->n_words ? 0 : ATTACH_WITHIN_MS;
    spec->needs.preemption = spec->needs.preemption ?: PREEMPTION_FORBIDDEN;
    spec->rules.requeue = REQUEUE_NEVER; /* it would start again with nobody there */
    return spec_check_interactive(spec, err);
}

static int submit(const struct args *args, struct visit *visit, struct spec *spec,
                  struct error *err)
{
    AUTO_STRV struct strv warnings = { 0 };
    AUTO_JSON json_t *reply = NULL;
    if (!spec->slurm) /* whose context its #SBATCH lines have shaped */
        inherit_capture(&spec->context);
    if (client_open(CLIENT_START_DAEMON, &visit->client, err) < 0 ||
        code_record(spec, &warnings, err) < 0)
        return error_result(err);
    sigaction(SIGINT,
              &(struct sigaction){ .sa_handler = note_interrupt,
                                   .sa_flags = (int)(SA_RESETHAND | SA_RESTART) },
              NULL);
    if (client_call_retrying(visit->client, "submit", spec_to_json(spec), &reply, err) < 0)
        return error_result(err);
    submission_warn(reply);
    submission_tell_repeat(args, reply);
    visit->id = json_get_int(reply, "id");
    return refresh(visit, err);
}

int cmd_shell(const struct args *args, struct error *err)
{
    AUTO(spec_free) struct spec spec = { 0 };
    AUTO(visit_free) struct visit visit = { .is_new = true };
    AUTO_FREE char *socket = NULL;
    if (read_spec(args, &spec, err) < 0)
        return error_result(err);
    if (args_has(args, OPT_DRY_RUN))
        return submission_forecast(args, &spec, err);
    if (!command_is_on_path("tmux"))
        return error_set(err, ENOENT,
                         "tmux is not installed, or not on the PATH; install it, as with `sudo apt "
                         "install tmux`, or use `tessel run bash`");
    if (refuse_json(args, err) < 0 || screen_check("shell", err) < 0 ||
        paths_find(&visit.paths, err) < 0 || submit(args, &visit, &spec, err) < 0 ||
        await_terminal(&visit, &socket, err) < 0)
        return error_result(err);
    signal(SIGINT, SIG_DFL);
    return attach(&visit, socket, err);
}

static int keep_id(void *id, const json_t *job, struct error *err)
{
    (void)err;
    *(int64_t *)id = json_get_int(job, "id");
    return 0;
}

/* A plain id takes no daemon. */
static int read_id(const struct args *args, int64_t *ret, struct error *err)
{
    AUTO_CHOICE struct choice choice = { 0 };
    if (args->n_words == 1 && parse_integer(args->words[0], 1, INT64_MAX, ret, err) == 0)
        return 0;
    if (args->n_words && choice_open(args, 0, true, &choice, err) < 0)
        return error_result(err);
    if (!choice.single)
        return error_set(err, EINVAL,
                         "name one job, as in `tessel attach 42`; `tessel ls` lists them");
    return choice_each(&choice, keep_id, ret, err);
}

static int check_attachable(const struct visit *visit, struct error *err)
{
    if (json_get_int(visit->job, "uid") != geteuid())
        return error_set(err, EPERM, "job %" PRId64 " is %s's, and only its owner can attach",
                         visit->id, json_show(visit->job, "user").text);
    if (!json_get_bool(visit->job, "terminal"))
        return error_set(err, EINVAL,
                         "job %" PRId64 " is not from `tessel shell`; `tessel exec %" PRId64
                         "` opens a shell in it, and `tessel logs -f` follows it",
                         visit->id, visit->id);
    return 0;
}

/* The tmux of a paused job answers nobody. Only a daemon knows of that, but none is started. */
static bool is_paused(const struct visit *visit)
{
    AUTO_CLIENT struct client *client = NULL;
    AUTO_JSON json_t *job = NULL;
    struct error ignored;
    return client_open(CLIENT_EXISTING_DAEMON, &client, &ignored) == 0 &&
           jobs_fetch(client, visit->id, &job, &ignored) >= 0 && job_state_of(job) == JOB_PAUSED;
}

int cmd_attach(const struct args *args, struct error *err)
{
    AUTO(visit_free) struct visit visit = { 0 };
    if (refuse_json(args, err) < 0 || read_id(args, &visit.id, err) < 0 ||
        paths_find(&visit.paths, err) < 0)
        return error_result(err);
    if (mark_enclosing_job(visit.paths.state) == visit.id)
        return error_set(err, EINVAL, "you are in job %" PRId64 " already", visit.id);
    AUTO_FREE char *socket =
        is_paused(&visit) ? NULL : socket_folder_find_terminal(visit.paths.state, visit.id);
    if ((!socket && (refresh(&visit, err) < 0 || check_attachable(&visit, err) < 0)) ||
        screen_check("attach", err) < 0 || (!socket && await_terminal(&visit, &socket, err) < 0))
        return error_result(err);
    return attach(&visit, socket, err);
}
