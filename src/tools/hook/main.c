/* tessel-hook HOOK [RECORD STATE_DIR]: runs one hook for the daemon, which it may outlive.
 *
 * For a job it holds the attempt's pipe, as a shim does, and writes to its record. After a
 * before_job that has succeeded it becomes the shim, so nothing else can start the job. For an
 * event it prints the failure, if any. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/fd_pass.h"
#include "base/os/file.h"
#include "base/os/lines.h"
#include "base/os/paths.h"
#include "host/exec/record.h"
#include "tools/hook/run.h"

static int order_copies[2];

/* The orders stay in the pipe, since the others among them are for the shim. */
static bool is_told_to_stop(void)
{
    AUTO(lines_free) struct lines orders = { 0 };
    if (tee(SHIM_CONTROL_FD, order_copies[1], (size_t)MIB, SPLICE_F_NONBLOCK) > 0)
        fd_read_all(order_copies[0], (size_t)MIB, &orders.buffer);
    bool told = false;
    for (json_t *order; lines_next(&orders, &order); json_decref(order))
        told |= json_member_is(order, "op", "stop") || json_member_is(order, "op", "fail");
    return told;
}

static bool job_is_unwanted(void)
{
    struct pollfd client = { .fd = SHIM_CLIENT_FD, .events = POLLRDHUP };
    return is_told_to_stop() || poll(&client, 1, 0) > 0;
}

/* The shim finds the attempt waiting on its channel, and the channel closed behind it. */
static int become_shim(const char *state_dir, struct error *err)
{
    AUTO_FREE char *program = NULL;
    const int fds[SHIM_ATTEMPT_FDS] = { SHIM_CONTROL_FD, SHIM_CLIENT_FD, HOOK_LAUNCH_FD };
    int ends[2];
    if (program_find("tessel-shim", &program, err) < 0)
        return error_result(err);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 &&
        fds_send(ends[0], fds, COUNT_OF(fds)) == 0 && dup2(ends[1], SHIM_CHANNEL_FD) >= 0)
        execv(program, (char *[]){ "tessel-shim", "serve", (char *)state_dir, NULL });
    return error_set(err, EIO, "cannot start %s: %m", program);
}

static void tell_client(const char *failure)
{
    AUTO_FREE char *text =
        xasprintf("the job waits, because the administrator's before_job hook %s", failure);
    lines_send(SHIM_CLIENT_FD,
               json_pack("{ss so}", "event", "notice", "text", json_from_text(text)));
}

static void run_before_job(struct hook_run *run, const char *state_dir)
{
    struct error err = { 0 };
    /* The note comes first, since it is what makes the after_job hook due. */
    if (pipe2(order_copies, O_CLOEXEC | O_NONBLOCK) < 0 ||
        hook_note_write(run->record_fd, run->kind, &run->note) < 0) {
        error_format(&err, EIO, "cannot prepare to run the before_job hook: %m");
        record_write_excuse(run->record_fd, err.text);
        return;
    }
    run->is_unwanted = job_is_unwanted;
    hook_run(run);
    if (!*run->note.failure && !run->stopped && !job_is_unwanted())
        run->note.passed_at = clock_wall_ms();
    hook_note_write(run->record_fd, run->kind, &run->note);
    if (*run->note.failure)
        tell_client(run->note.failure);
    else if (run->note.passed_at)
        become_shim(state_dir, &err);
    record_write_excuse(run->record_fd, err.text);
}

static void run_after_job(struct hook_run *run)
{
    fsync(run->record_fd); /* the daemon commits the outcome only after the hook */
    hook_run(run);
    while (hook_note_write(run->record_fd, run->kind, &run->note) < 0)
        clock_sleep_ms(SECOND_MS);
}

static json_t *take_order(void)
{
    AUTO_STRBUF struct strbuf text = { 0 };
    fd_read_all(STDIN_FILENO, SIZE_MAX, &text);
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    dup2(nothing, STDIN_FILENO);
    return json_parse(strbuf_text(&text), text.length);
}

int main(int argc, char **argv)
{
    enum hook_kind kind = 0;
    while (argc > 1 && kind < HOOK_KINDS && strcmp(argv[1], hook_name(kind)) != 0)
        kind++;
    if (kind == HOOK_KINDS || argc != (kind == HOOK_ON_EVENT ? 2 : 4)) {
        fputs("tessel-hook runs a hook for the daemon; see `tessel --help`\n", stderr);
        return EXIT_USAGE;
    }
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    for (int fd = SHIM_CONTROL_FD; fd <= HOOK_LAUNCH_FD; fd++)
        fcntl(fd, F_SETFD, FD_CLOEXEC);
    AUTO_JSON json_t *order = take_order();
    struct hook_run run = { kind, order, .record_fd = -1 };
    if (kind == HOOK_ON_EVENT) {
        hook_run(&run);
        fputs(run.note.failure, stdout);
        return EXIT_SUCCESS;
    }
    run.record_fd = open(argv[2], O_WRONLY | O_APPEND | O_CLOEXEC);
    if (run.record_fd < 0) {
        log_line("cannot open %s: %m", argv[2]);
        return EXIT_FAILURE;
    }
    if (kind == HOOK_BEFORE_JOB)
        run_before_job(&run, argv[3]);
    else
        run_after_job(&run);
    return EXIT_SUCCESS;
}
