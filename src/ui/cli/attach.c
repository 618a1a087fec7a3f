#include "ui/cli/attach.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/lines.h"
#include "host/exec/command.h"
#include "host/exec/port.h"
#include "submit/code/code.h"
#include "ui/cli/gate.h"
#include "ui/cli/jobs.h"
#include "ui/cli/lend.h"
#include "ui/cli/parent.h"

/* Searching /proc for inherited descriptors is not worth it for a command that is soon over. */
enum { KEEP_INHERITED_MS = 10 };

struct run {
    struct attachment *job;
    struct context caller; /* only its signals */
    struct client *client;
    struct parent parent;
    struct reason *failure;
    json_t *notice; /* the last that came while it waited */
};

static void run_free(struct run *run)
{
    client_close(run->client);
    json_decref(run->notice);
    drop_fd(&run->parent.signals);
}

/* On a connection of its own, since the shim may be handed the other at any moment. */
json_t *attach_fetch_job(const struct attachment *attachment)
{
    enum client_mode mode =
        attachment->outcome.ended_at ? CLIENT_START_DAEMON : CLIENT_EXISTING_DAEMON;
    AUTO_CLIENT struct client *client = NULL;
    json_t *job = NULL;
    struct error ignored;
    if (client_open(mode, &client, &ignored) == 0)
        jobs_fetch(client, attachment->id, &job, &ignored);
    return job;
}

static int await_grant(struct run *run, json_t **ret_grant, struct error *err)
{
    for (;;) {
        AUTO_JSON json_t *event = NULL;
        int got = client_next_event(run->client, run->job->patience_ms, &event, err);
        if (got < 0)
            return got;
        if (got == 0 && run->job->waiting(run->job, err) < 0)
            return error_result(err);
        if (json_member_is(event, "event", "grant")) {
            *ret_grant = TAKE(event);
            return 0;
        }
        if (json_member_is(event, "event", "notice") && !json_equal(event, run->notice)) {
            term_say("%s", json_show(event, "text").text);
            json_decref(run->notice);
            run->notice = json_incref(event);
        }
        const json_t *job = json_object_get(event, "job");
        if (job && job_state_is_final(job_state_of(job))) {
            AUTO_FREE char *story = job_story(job);
            return error_set(err, ECANCELED, "job %" PRId64 " %s", run->job->id, story);
        }
    }
}

void attach_give_port(struct strv *command, int port)
{
    if (!port)
        return;
    AUTO_FREE char *remark = port_remark(port, term_host() ? NULL : getenv("USER"), term_host());
    term_say("%s", remark);
    port_fill(command, port);
}

static int start_command(struct run *run, const json_t *grant, struct error *err)
{
    if (run->job->granted)
        run->job->granted(run->job);
    AUTO_STRV struct strv words = { 0 };
    strv_add_all(&words, (const char *const *)(run->job->argv ?: run->job->spec->command.items));
    attach_give_port(&words, (int)json_get_int(grant, "port"));
    if (run->job->spec->parts.count)
        return lend_start(run->client, err);
    struct gated_command command = { words.items, &run->caller, run->failure };
    return gate_start(run->client, grant, command, &run->parent, err);
}

/* Submitting the same key again takes up the same job. */
static int queue_and_start(struct run *run, struct error *err)
{
    for (;;) {
        AUTO_JSON json_t *reply = NULL;
        AUTO_JSON json_t *grant = NULL;
        if (client_call_retrying(run->client, "submit", spec_to_json(run->job->spec), &reply, err) <
            0)
            return error_result(err);
        if (!run->job->id)
            run->job->accepted(reply);
        run->job->id = json_get_int(reply, "id");
        client_be_patient(run->client);
        int result = await_grant(run, &grant, err);
        if (result == 0)
            result = start_command(run, grant, err);
        if (result != -ECONNRESET)
            return result;
        if (client_reconnect(run->client, err) < 0)
            return error_result(err);
    }
}

/* In one piece, or the shim would search for leftovers in between. */
static void report(const struct run *run, bool exited, bool childless)
{
    AUTO_STRBUF struct strbuf lines = { 0 };
    if (exited) {
        struct outcome outcome = OUTCOME_UNKNOWN;
        outcome_set_status(&outcome, run->parent.status);
        command_note_usage(&outcome, &run->parent.usage);
        outcome.reason = *run->failure;
        AUTO_JSON json_t *message =
            json_pack("{ss so}", "op", "exit", "outcome", outcome_to_json(&outcome));
        lines_encode(&lines, message);
    }
    if (childless)
        strbuf_puts(&lines, "{\"op\":\"childless\"}\n");
    lines_send_encoded(client_socket(run->client), &lines);
}

/* False once it has told of the end, or is gone. */
static bool hear_shim(struct run *run, struct outcome *ret)
{
    for (;;) {
        AUTO_JSON json_t *event = NULL;
        struct error ignored;
        int got = client_next_event(run->client, 0, &event, &ignored);
        if (got <= 0)
            return got == 0;
        if (json_member_is(event, "event", "ended")) {
            outcome_from_json(json_object_get(event, "outcome"), ret);
            return false;
        }
        if (json_member_is(event, "event", "notice"))
            term_say("%s", json_show(event, "text").text);
        run->parent.shim_may_pause |= json_member_is(event, "event", "asked");
    }
}

/* Until the shim has seen the job's last process go, or is gone itself and none is left. */
static void see_through(struct run *run, struct outcome *ret)
{
    struct parent *parent = &run->parent;
    int64_t close_at = clock_steady_ms() + KEEP_INHERITED_MS;
    struct pollfd fds[] = { { .fd = parent->signals, .events = POLLIN },
                            { .fd = client_socket(run->client), .events = POLLIN } };
    /* The child may have stopped or died at its gate, so the first look does not wait. */
    int timeout = 0;
    for (bool reported = false, childless = false; fds[1].fd >= 0 || !parent->child_ended;
         timeout = close_at == NEVER ? -1 : clock_timeout_until(close_at)) {
        poll(fds, COUNT_OF(fds), timeout);
        if (clock_steady_ms() >= close_at) {
            parent_close_inherited();
            close_at = NEVER;
        }
        if (fds[1].revents && !hear_shim(run, ret))
            fds[1].fd = -1;
        parent_attend(parent);
        report(run, parent->child_ended && !reported, parent->childless && !childless);
        reported = parent->child_ended;
        childless = parent->childless;
    }
}

static void see_container_through(struct run *run, struct outcome *ret)
{
    lend_see_through(run->client, ret);
    run->parent.status =
        !ret->ended_at    ? SIGKILL
        : ret->signal > 0 ? ret->signal
                          : W_EXITCODE(ret->exit_code < 0 ? EXIT_TESSEL_FAILED : ret->exit_code, 0);
    if (ret->reason.code == REASON_START_FAILED)
        term_say("%s", ret->reason.text);
}

/* Exits without running any handler: a sweep now kills whatever child this process makes. */
static _Noreturn void conclude_without_shim(const struct run *run)
{
    int status = run->parent.status;
    if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL)
        _exit(parent_mirror(status));
    term_say("job %" PRId64 " was stopped, because its shim was killed", run->job->id);
    _exit(EXIT_TESSEL_FAILED);
}

int attach_run(struct attachment *attachment, struct error *err)
{
    AUTO(run_free) struct run run = { attachment, .parent.signals = -1 };
    attachment->outcome = OUTCOME_UNKNOWN;
    if (code_record(attachment->spec, &(struct strv){ 0 }, err) < 0)
        return error_result(err);
    parent_note_signals(&run.caller);
    run.failure = command_failure_page();
    run.parent.wake_too = parent_shed_children(&run.caller, err);
    if (run.parent.wake_too < 0 || client_open(CLIENT_START_DAEMON, &run.client, err) < 0 ||
        queue_and_start(&run, err) < 0)
        return error_result(err);
    (attachment->spec->parts.count ? see_container_through : see_through)(&run,
                                                                          &attachment->outcome);
    if (!attachment->outcome.ended_at)
        conclude_without_shim(&run);
    client_await_hangup(run.client); /* by when the daemon has been told */
    prctl(PR_SET_CHILD_SUBREAPER, 0);
    attachment->status = run.parent.status;
    return 0;
}
