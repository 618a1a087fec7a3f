/* A request's `terminal` has `fds`, which says which of the user's 0, 1 and 2 are one; its `size`
 * and `erase` key; and whether it is `raw`, so that the one here must echo and edit. With `merged`,
 * stdout and stderr lead to one file, and must keep their order. */
#include "ui/cli/remote/far.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/file.h"
#include "base/os/process.h"
#include "base/text/base64.h"
#include "ui/cli/remote/link.h"

/* How long a command may take to end, once its user is gone. */
enum { HANG_UP_GRACE_MS = 10000 };

struct far {
    struct link link;
    pid_t child;
    int signals;
    int outputs[FRAME_TERMINAL + 1]; /* by the kind of frame; the last is the terminal's master */
    int input;
    int childs[3]; /* its ends. The first stays open, to see what it has left unread */
    struct strbuf unwritten;
    bool input_ends, input_is_terminal;
    int status;
    bool has_ended;
};

static void await_link(struct link *link)
{
    struct pollfd fds[2];
    link_watch(link, fds);
    poll(fds, COUNT_OF(fds), -1);
    link_move(link, fds);
}

static json_t *read_request(struct link *link)
{
    struct frame frame;
    strbuf_printf(&link->unsent, "\n" LINK_GREETING "%d " TESSEL_VERSION "\n", LINK_VERSION);
    while (!link_next(link, &frame)) {
        if (link->ended)
            exit(EXIT_FAILURE);
        await_link(link);
    }
    return json_parse(frame.data, frame.size);
}

static void resize(const struct far *far, const json_t *size)
{
    struct winsize window = {
        .ws_row = (unsigned short)json_integer_value(json_array_get(size, 0)),
        .ws_col = (unsigned short)json_integer_value(json_array_get(size, 1)),
    };
    ioctl(far->outputs[FRAME_TERMINAL], TIOCSWINSZ, &window);
}

/* Returns the command's side. This process leads the session, as a shell would, or else Ctrl-Z
 * would stop nothing. */
static int open_terminal(struct far *far, const json_t *terminal)
{
    int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK), slave = -1;
    struct termios modes;
    if (master < 0 || unlockpt(master) < 0 ||
        (slave = open(ptsname(master), O_RDWR | O_CLOEXEC)) < 0 || tcgetattr(slave, &modes) < 0)
        return -1;
    modes.c_iflag |= IUTF8;
    modes.c_cc[VERASE] = (cc_t)json_get_int(terminal, "erase");
    if (!json_get_bool(terminal, "raw")) {
        modes.c_lflag &= ~(tcflag_t)ECHO;
        modes.c_oflag &= ~(tcflag_t)OPOST;
    }
    tcsetattr(slave, TCSANOW, &modes);
    far->outputs[FRAME_TERMINAL] = master;
    resize(far, json_object_get(terminal, "size"));
    return slave;
}

static int open_pipe(int *ret_ours, bool child_reads)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    *ret_ours = ends[child_reads];
    fcntl(*ret_ours, F_SETFL, O_NONBLOCK);
    return ends[!child_reads];
}

static int open_list(const json_t *input)
{
    AUTO_STRBUF struct strbuf text = { 0 };
    if (json_is_string(input))
        strbuf_puts(&text, json_string_value(input));
    else
        base64_decode(json_get_string(input, "base64") ?: "", &text);
    return file_in_memory(&text);
}

static bool open_streams(struct far *far, const json_t *request, int terminal)
{
    const json_t *is_terminal = json_object_get(json_object_get(request, "terminal"), "fds");
    const json_t *list = json_object_get(request, "input");
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        int *end = &far->childs[fd];
        if (json_is_true(json_array_get(is_terminal, (size_t)fd)))
            *end = terminal;
        else if (fd == STDIN_FILENO)
            *end = list ? open_list(list) : open_pipe(&far->input, true);
        else if (fd == STDERR_FILENO && json_get_bool(request, "merged"))
            *end = far->childs[STDOUT_FILENO];
        else
            *end = open_pipe(&far->outputs[fd], false);
        if (*end < 0)
            return false;
    }
    far->input_is_terminal = far->childs[STDIN_FILENO] == terminal;
    if (far->input_is_terminal)
        far->input = far->outputs[FRAME_TERMINAL];
    return true;
}

static void become_command(struct far *far, int terminal, const sigset_t *mask)
{
    setpgid(0, 0);
    if (terminal >= 0)
        tcsetpgrp(terminal, getpid());
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        dup2(far->childs[fd], fd);
    close_from(STDERR_FILENO + 1);
    strbuf_free(&far->link.received);
    strbuf_free(&far->link.unsent);
    sigprocmask(SIG_SETMASK, mask, NULL);
}

/* Returns whether there was any. */
static bool pass_output(struct far *far, enum frame_kind kind)
{
    char chunk[LINK_CHUNK_BYTES];
    ssize_t got = read(far->outputs[kind], chunk, sizeof chunk);
    if (got > 0)
        link_send(&far->link, kind, chunk, (size_t)got);
    else if (got == 0)
        drop_fd(&far->outputs[kind]);
    return got > 0;
}

static void acknowledge(struct far *far, ssize_t bytes)
{
    link_send_json(&far->link, FRAME_CONTROL, json_pack("{sI}", "taken", (json_int_t)bytes));
}

static void pass_input(struct far *far)
{
    ssize_t written = write(far->input, far->unwritten.data, far->unwritten.length);
    if (written <= 0)
        return;
    strbuf_consume(&far->unwritten, (size_t)written);
    acknowledge(far, written);
}

/* What was typed comes from the terminal, or `run` would pass it on to a command that has it. */
static void obey(struct far *far, const json_t *order)
{
    int signal = (int)json_get_int(order, "signal");
    int64_t closed = json_get_int(order, "closed");
    if (json_object_get(order, "size"))
        resize(far, json_object_get(order, "size"));
    else if (closed == FRAME_STDOUT || closed == FRAME_STDERR)
        drop_fd(&far->outputs[closed]);
    else if (signal == SIGCONT)
        process_kill_group(far->child, signal);
    else if (!json_get_bool(order, "typed") ||
             ioctl(far->outputs[FRAME_TERMINAL], TIOCSIG, signal) < 0)
        process_kill(far->child, signal);
}

static void hear(struct far *far)
{
    for (struct frame frame; link_next(&far->link, &frame); acknowledge(far, 0)) {
        if (frame.kind == FRAME_CONTROL) {
            AUTO_JSON json_t *order = json_parse(frame.data, frame.size);
            obey(far, order);
        } else if (frame.size) {
            strbuf_add(&far->unwritten, frame.data, frame.size);
        } else {
            far->input_ends = true;
        }
    }
    if (far->input_ends && !far->unwritten.length && !far->input_is_terminal)
        drop_fd(&far->input);
}

/* What it wrote comes first. The bound is for a process that it has left writing. */
static void tell_status(struct far *far)
{
    for (enum frame_kind kind = FRAME_STDOUT; kind <= FRAME_TERMINAL; kind++)
        while (far->link.unsent.length < LINK_WINDOW_BYTES * (size_t)kind && pass_output(far, kind))
            continue;
    int unread = 0;
    ioctl(far->childs[STDIN_FILENO], FIONREAD, &unread);
    link_send_json(&far->link, FRAME_CONTROL,
                   json_pack("{si si}", "status", far->status, "unread", unread));
}

/* Returns whether it has stopped or ended. */
static bool collect(struct far *far)
{
    for (struct signalfd_siginfo info; read(far->signals, &info, sizeof info) > 0;)
        far->link.ended |= info.ssi_signo != SIGCHLD;
    if (waitpid(far->child, &far->status, WNOHANG | WUNTRACED) <= 0)
        return false;
    far->has_ended = !WIFSTOPPED(far->status);
    return true;
}

/* A command that outlives its hang-up would hold its grant for nobody. */
static void hang_up(struct far *far)
{
    process_kill(far->child, SIGHUP);
    process_kill_group(far->child, SIGCONT);
    for (enum frame_kind kind = FRAME_STDOUT; kind <= FRAME_TERMINAL; kind++)
        drop_fd(&far->outputs[kind]);
    for (int64_t end = clock_steady_ms() + HANG_UP_GRACE_MS; clock_steady_ms() < end;) {
        poll(&(struct pollfd){ far->signals, POLLIN, 0 }, 1, clock_timeout_until(end));
        if (collect(far) && far->has_ended)
            break;
    }
    process_kill_group(far->child, far->has_ended ? SIGHUP : SIGKILL);
}

static void carry(struct far *far)
{
    enum { LINK = FRAME_TERMINAL + 1, SIGNALS = LINK + 2, COUNT };
    for (hear(far); !far->link.ended; hear(far)) {
        struct pollfd fds[COUNT] = { { far->unwritten.length ? far->input : -1, POLLOUT, 0 },
                                     [SIGNALS] = { far->signals, POLLIN, 0 } };
        bool has_room = far->link.unsent.length < LINK_CHUNK_BYTES;
        for (enum frame_kind kind = FRAME_STDOUT; kind <= FRAME_TERMINAL; kind++)
            fds[kind] = (struct pollfd){ has_room ? far->outputs[kind] : -1, POLLIN, 0 };
        link_watch(&far->link, fds + LINK);
        poll(fds, COUNT, -1);
        link_move(&far->link, fds + LINK);
        if (fds[0].revents)
            pass_input(far);
        for (enum frame_kind kind = FRAME_STDOUT; kind <= FRAME_TERMINAL; kind++)
            if (fds[kind].revents)
                pass_output(far, kind);
        if (fds[SIGNALS].revents && collect(far)) {
            tell_status(far);
            if (far->has_ended)
                return;
        }
    }
    hang_up(far);
}

json_t *far_serve(void)
{
    sigset_t heard, blocked, mask;
    sigemptyset(&heard);
    sigaddset(&heard, SIGCHLD);
    sigaddset(&heard, SIGHUP);
    sigaddset(&heard, SIGTERM);
    sigfillset(&blocked);
    signal(SIGCHLD, SIG_DFL);
    setsid();

    struct far far = { link_over(STDIN_FILENO, STDOUT_FILENO), .outputs = { -1, -1, -1, -1 },
                       .input = -1 };
    json_t *request = read_request(&far.link);
    sigprocmask(SIG_SETMASK, &blocked, &mask);
    const json_t *wanted = json_object_get(request, "terminal");
    int terminal = wanted ? open_terminal(&far, wanted) : -1;
    if ((wanted && terminal < 0) || !open_streams(&far, request, terminal) ||
        (far.signals = signalfd(-1, &heard, SFD_NONBLOCK)) < 0 || (far.child = fork()) < 0) {
        link_send_json(&far.link, FRAME_CONTROL, json_pack("{si}", "errno", errno));
    } else if (far.child == 0) {
        become_command(&far, terminal, &mask);
        return request;
    } else {
        setpgid(far.child, far.child);
        carry(&far);
    }
    while (far.link.unsent.length && !far.link.ended)
        await_link(&far.link);
    _exit(EXIT_SUCCESS);
}
