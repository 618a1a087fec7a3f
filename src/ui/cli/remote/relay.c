#include "ui/cli/remote/relay.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/file.h"
#include "base/os/process.h"

/* Leaves the alternate screen, and ends mouse reports and the like. */
#define SCREEN_RESET                                                                               \
    "\033[?1000l\033[?1002l\033[?1003l\033[?1004l\033[?1006l\033[?2004l\033[?1l\033>\033[r\033[m"  \
    "\033[?25h\033[?1049l"

enum {
    UNWATCHED_PATIENCE_MS = 60000, /* for a greeting, with no terminal at which to give up */
    SIGNAL_PATIENCE_MS = 10000,    /* for any answer to Ctrl-C or another signal */
    FOREGROUND_POLL_MS = 200,      /* `fg` sends a running job no signal */
};

struct run {
    struct relay *relay;
    struct session session;
    int signals;
    int terminal; /* or -1 */
    struct termios cooked;
    bool wants_raw, is_raw;
    bool is_terminal[3], is_open[3];
    struct frame held; /* output that there is no room for yet */
    size_t seen;       /* of stdout */
    size_t under_way;  /* of stdin */
    bool interrupt_typed;
    int64_t answer_by;
    int unanswered; /* the signal that was last sent, if nothing has come since */
    int fatal_signal;
};

static void tell(struct run *run, json_t *order)
{
    link_send_json(&run->session.link, FRAME_CONTROL, order);
}

/* The terminal. */

static json_t *terminal_size(const struct run *run)
{
    struct winsize size = { 0 };
    ioctl(run->terminal, TIOCGWINSZ, &size);
    return json_pack("[ii]", size.ws_row, size.ws_col);
}

static bool is_in_foreground(const struct run *run)
{
    pid_t group = tcgetpgrp(run->terminal);
    return group < 0 || group == getpgrp();
}

static void set_raw(struct run *run, bool raw)
{
    if (raw == run->is_raw)
        return;
    if (raw)
        tcgetattr(run->terminal, &run->cooked);
    struct termios modes = run->cooked;
    if (raw)
        cfmakeraw(&modes);
    tcsetattr(run->terminal, TCSADRAIN, &modes);
    run->is_raw = raw;
    if (raw) /* which it may have changed to in the background */
        tell(run, json_pack("{so}", "size", terminal_size(run)));
}

/* Keys go over one by one only where the command has the whole terminal. In a pipeline it must stay
 * as it is, for the other programs. */
static void describe_streams(struct run *run, json_t *request)
{
    struct stat out, errors;
    json_object_set_new(request, "merged",
                        json_boolean(!run->relay->prints_ids && fstat(STDOUT_FILENO, &out) == 0 &&
                                     fstat(STDERR_FILENO, &errors) == 0 &&
                                     out.st_dev == errors.st_dev && out.st_ino == errors.st_ino));
    bool *is = run->is_terminal;
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        run->is_open[fd] = fd != STDIN_FILENO || run->relay->reads_stdin;
        is[fd] = run->is_open[fd] && isatty(fd) && !(fd == STDOUT_FILENO && run->relay->prints_ids);
    }
    int shown = is[1] ? STDOUT_FILENO : is[2] ? STDERR_FILENO : -1;
    run->terminal = shown >= 0 ? fcntl(shown, F_DUPFD_CLOEXEC, 0)
                               : open("/dev/tty", O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (tcgetattr(run->terminal, &run->cooked) < 0) {
        is[0] = false;
        return;
    }
    run->wants_raw = is[0] && is[1];
    json_object_set_new(request, "terminal",
                        json_pack("{s[bbb] so si sb}", "fds", is[0], is[1], is[2], "size",
                                  terminal_size(run), "erase", run->cooked.c_cc[VERASE], "raw",
                                  run->wants_raw));
}

/* Signals. */

/* As Ctrl-Z would have: a script that runs this stops too. */
static void stop(struct run *run)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, SIGTSTP);
    bool was_raw = run->is_raw;
    set_raw(run, false);
    if (!was_raw || process_kill_group(getpgrp(), SIGTSTP) < 0)
        raise(SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    sigprocmask(SIG_BLOCK, &one, NULL);
}

static void expect_answer(struct run *run, int signal)
{
    run->unanswered = signal;
    run->answer_by = MIN(run->answer_by, clock_steady_ms() + SIGNAL_PATIENCE_MS);
}

static void pass_signals(struct run *run)
{
    for (struct signalfd_siginfo info; read(run->signals, &info, sizeof info) > 0;) {
        int signal = (int)info.ssi_signo;
        bool greeted = run->session.greeted;
        if (signal == SIGWINCH) {
            if (greeted)
                tell(run, json_pack("{so}", "size", terminal_size(run)));
        } else if (greeted && run->relay->runs_job) {
            tell(run, json_pack("{si sb}", "signal", signal, "typed", info.ssi_code == SI_KERNEL));
            if (signal != SIGTSTP)
                expect_answer(run, signal);
        } else if (signal == SIGTSTP) {
            stop(run);
        } else {
            run->fatal_signal = signal;
        }
    }
}

/* Streams. */

static void pass_input(struct run *run)
{
    char chunk[LINK_CHUNK_BYTES];
    ssize_t got = read(STDIN_FILENO, chunk, sizeof chunk);
    if (got < 0 && errno == EAGAIN)
        return;
    if (got == 0 && run->is_terminal[0] && !run->is_raw && isatty(STDIN_FILENO))
        chunk[got++] = CEOF;
    if (got > 0 && run->is_raw && memchr(chunk, run->cooked.c_cc[VINTR], (size_t)got)) {
        run->interrupt_typed = true;
        expect_answer(run, run->unanswered);
    }
    run->is_open[0] = got > 0;
    run->under_way += (size_t)MAX(got, 0);
    link_send(&run->session.link, FRAME_STDIN, chunk, (size_t)MAX(got, 0));
}

static int fd_for(const struct run *run, enum frame_kind kind)
{
    return kind == FRAME_TERMINAL ? run->terminal : (int)kind;
}

/* So the command gets SIGPIPE at its next write. */
static void close_output(struct run *run, int fd)
{
    run->is_open[fd] = false;
    tell(run, json_pack("{si}", "closed", fd));
}

/* No more at once than a pipe is sure to take, so that signals are heard while its reader waits. */
static int pass_output(struct run *run, struct error *err)
{
    struct frame *held = &run->held;
    int fd = fd_for(run, held->kind);
    while (held->size && poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, 0) > 0) {
        ssize_t written = write(fd, held->data, MIN(held->size, PIPE_BUF));
        if (written < 0 && errno == EAGAIN)
            break;
        if (written < 0 && errno != EPIPE && held->kind == FRAME_STDOUT)
            return error_set(err, EIO, "cannot write the output: %m");
        if (written < 0 && held->kind != FRAME_TERMINAL)
            close_output(run, fd);
        size_t done = written < 0 ? held->size : (size_t)written;
        *held = (struct frame){ held->kind, held->data + done, held->size - done };
    }
    return 0;
}

static void hold_output(struct run *run, struct frame frame)
{
    if (frame.kind > FRAME_TERMINAL || (frame.kind != FRAME_TERMINAL && !run->is_open[frame.kind]))
        return;
    size_t repeated = 0;
    if (frame.kind == FRAME_STDOUT) {
        repeated = MIN(frame.size, run->relay->printed - MIN(run->seen, run->relay->printed));
        run->seen += frame.size;
    }
    if (frame.kind == FRAME_STDOUT || (frame.kind == FRAME_TERMINAL && run->relay->takes_screen))
        run->relay->printed += frame.size - repeated;
    run->held = (struct frame){ frame.kind, frame.data + repeated, frame.size - repeated };
}

static void heed(struct run *run, const json_t *control)
{
    run->under_way -= (size_t)json_get_int(control, "taken");
    if (run->session.status >= 0 && run->relay->reads_stdin) {
        /* What is left of a file is the next command's, as in a `while read` loop. */
        lseek(STDIN_FILENO, -(off_t)run->under_way - json_get_int(control, "unread"), SEEK_CUR);
    } else if (run->session.status < 0 && json_object_get(control, "status")) {
        stop(run);
        tell(run, json_pack("{si}", "signal", SIGCONT));
    }
}

static int hear(struct run *run, struct error *err)
{
    for (struct frame frame;;) {
        AUTO_JSON json_t *control = NULL;
        if (pass_output(run, err) < 0)
            return error_result(err);
        if (run->held.size || !session_next(&run->session, &frame, &control))
            return 0;
        run->answer_by = NEVER;
        run->unanswered = 0;
        if (control)
            heed(run, control);
        else
            hold_output(run, frame);
    }
}

static void await_and_move(struct run *run)
{
    enum { HELD = STDERR_FILENO + 1, SIGNALS, SESSION, COUNT = SESSION + SESSION_FDS };
    struct session *session = &run->session;
    /* A job in the background is not stopped for input that it may never want. */
    bool is_behind = run->is_terminal[0] && !is_in_foreground(run);
    bool has_turn = session->greeted && !is_behind;
    set_raw(run, run->wants_raw && has_turn);
    bool reads = has_turn && run->is_open[0] && run->under_way < LINK_WINDOW_BYTES;
    struct pollfd fds[COUNT] = {
        { reads ? STDIN_FILENO : -1, POLLIN, 0 },
        [HELD] = { run->held.size ? fd_for(run, run->held.kind) : -1, POLLOUT, 0 },
        [SIGNALS] = { run->signals, POLLIN, 0 },
    };
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        fds[fd].fd = session->greeted && run->is_open[fd] ? fd : -1;
    session_watch(session, fds + SESSION);
    if (run->held.size)
        fds[SESSION].fd = -1;
    int64_t until = MIN(run->held.size ? NEVER : run->answer_by, run->relay->deadline);
    if (is_behind)
        until = MIN(until, clock_steady_ms() + FOREGROUND_POLL_MS);
    poll(fds, COUNT, until == NEVER ? -1 : clock_timeout_until(until));

    bool was_greeted = session->greeted;
    session_move(session, fds + SESSION);
    if (session->greeted && !was_greeted) {
        run->answer_by = NEVER;
        run->relay->was_sent = true;
        if (!run->relay->reads_stdin)
            link_send(&session->link, FRAME_STDIN, "", 0);
    }
    if (fds[0].revents)
        pass_input(run);
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (fds[fd].revents)
            close_output(run, fd);
    pass_signals(run);
}

/* ssh goes on without the port, and the token must not be sent to whoever has it. */
static bool has_lost_port(const struct session *session)
{
    if (!session->forward)
        return false;
    const char *port = strchr(strchr(session->forward, ']') ?: session->forward, ':') + 1;
    return strstr(strbuf_text(&session->remarks),
                  format_short("listen to port: %ld\r", strtol(port, NULL, 10)).text);
}

static int see_through(struct run *run, struct error *err)
{
    struct session *session = &run->session;
    for (;;) {
        await_and_move(run);
        if (has_lost_port(session))
            return error_set(err, EIO, "another program has just taken the port; try again");
        if (hear(run, err) < 0)
            return error_result(err);
        if (session->status >= 0)
            return session->status;
        if (run->fatal_signal)
            return run->fatal_signal;
        if (clock_steady_ms() >= run->relay->deadline)
            return error_set(err, ETIME, "--timeout: %s has not answered", session->host);
        if (run->held.size || (!session->link.ended && clock_steady_ms() < run->answer_by))
            continue;
        set_raw(run, false);
        if (run->unanswered)
            return run->unanswered;
        return session->link.ended
                   ? session_explain(session, err)
                   : error_set(err, EUNREACHED, "%s does not answer", session->host);
    }
}

static void run_free(struct run *run)
{
    set_raw(run, false);
    drop_fd(&run->terminal);
    drop_fd(&run->signals);
}

int relay_run(struct relay *relay, json_t *request, struct error *err)
{
    AUTO(run_free)
    struct run run = {
        relay,
        { relay->host, request, .rides_outages = relay->runs_job, .forward = relay->forward },
        .signals = session_take_signals(err),
    };
    describe_streams(&run, request);
    int64_t patience;
    if (run.signals < 0 || host_patience(UNWATCHED_PATIENCE_MS, &patience, err) < 0) {
        json_decref(request);
        return error_result(err);
    }
    run.answer_by = run.terminal < 0 ? clock_steady_ms() + patience : NEVER;
    int status = session_start(&run.session, err) ?: see_through(&run, err);
    bool was_raw = run.is_raw, was_greeted = run.session.greeted;
    set_raw(&run, false);
    if (relay->takes_screen && relay->printed && run.wants_raw && run.session.status < 0)
        fd_write_all(run.terminal, SCREEN_RESET, strlen(SCREEN_RESET));
    session_end(&run.session);
    if (!was_greeted && run.terminal >= 0 && is_in_foreground(&run))
        tcsetattr(run.terminal, TCSANOW, &run.cooked); /* ssh may have been asking for a password */
    /* A script that runs this would have had the Ctrl-C too, and goes on if it has not. */
    if (status == SIGINT && was_raw && run.interrupt_typed)
        process_kill_group(getpgrp(), SIGINT);
    return status;
}
