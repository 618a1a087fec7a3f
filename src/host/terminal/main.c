/* tessel-terminal keep|pane: the terminal of a job of `tessel shell`; see terminal_protocol.h.
 *
 * The pane's own process gives up its terminal, and the job's first process takes that. So the
 * command is the shim's child, as in any submitted job, and tmux only draws. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/fd_pass.h"
#include "base/os/file.h"
#include "base/os/lines.h"
#include "base/os/process.h"
#include "base/text/escape.h"
#include "host/exec/terminal_protocol.h"
#include "host/terminal/server.h"
#include "host/terminal/transcript.h"

enum { START_PATIENCE_MS = 60000, ORDER_MAX_BYTES = 65536 };

struct keeper {
    struct server server;
    struct transcript transcript;
    struct lines orders;
    int output; /* what the pane shows */
    int tty;
};

/* Its first output tells the keeper that the terminal is free. tmux closes the pane when it ends.
 */
static int hold_pane(void)
{
    signal(SIGHUP, SIG_IGN);
    if (ioctl(STDIN_FILENO, TIOCNOTTY) < 0)
        return EXIT_FAILURE;
    dprintf(STDOUT_FILENO, "\033[m");
    poll(&(struct pollfd){ .fd = STDIN_FILENO }, 1, -1);
    return EXIT_SUCCESS;
}

/* False at its end. */
static bool copy_to_log(struct keeper *keeper)
{
    char chunk[16384];
    AUTO_STRBUF struct strbuf text = { 0 };
    ssize_t size = read(keeper->output, chunk, sizeof chunk);
    transcript_add(&keeper->transcript, chunk, (size_t)MAX(size, 0), &text);
    fd_write_all(STDOUT_FILENO, text.data, text.length);
    return size != 0;
}

static int start(struct keeper *keeper, struct error *err)
{
    AUTO_FREE char *pipe = xasprintf("%s/output", keeper->server.folder);
    if (mkfifo(pipe, 0600) < 0 ||
        (keeper->output = open(pipe, O_RDONLY | O_NONBLOCK | O_CLOEXEC)) < 0)
        return error_set(err, EIO, "cannot make %s: %m", pipe);
    if (server_start(&keeper->server, pipe, err) < 0)
        return error_result(err);
    if (poll(&(struct pollfd){ keeper->output, POLLIN, 0 }, 1, START_PATIENCE_MS) <= 0 ||
        !copy_to_log(keeper))
        return error_set(err, EIO, "tmux did not open a terminal");

    /* Its own does not block, since the user may have stopped the output with Ctrl-S. */
    const char *tty = keeper->server.tty;
    AUTO_CLOSE int for_job = open(tty, O_RDWR | O_NOCTTY | O_CLOEXEC);
    keeper->tty = open(tty, O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (for_job < 0 || keeper->tty < 0)
        return error_set(err, EIO, "cannot open %s: %m", tty);
    if (server_publish(&keeper->server, err) < 0)
        return error_result(err);
    fds_send(TERMINAL_HANDOVER_FD, &for_job, 1);
    return 0;
}

/* It reaches the log by way of the screen, where that can be. */
static void say(const struct keeper *keeper, const char *text)
{
    AUTO_FREE char *safe = escape_text(text);
    if (dprintf(keeper->tty, "\r\n\a\033[1mtessel: %s\033[m\r\n", safe) < 0 ||
        keeper->transcript.full_screen)
        dprintf(STDOUT_FILENO, "tessel: %s\n", safe);
}

/* False once the shim has no more. */
static bool take_orders(struct keeper *keeper)
{
    bool open = lines_fill(&keeper->orders, STDIN_FILENO, ORDER_MAX_BYTES) == 0;
    for (json_t *order; lines_next(&keeper->orders, &order); json_decref(order)) {
        AUTO_FREE char *text = json_get_text(order, "say");
        if (text)
            say(keeper, text);
        else
            server_show_limit(&keeper->server, order);
    }
    return open;
}

/* Until tmux has passed on the last of the pane's output. */
static void serve(struct keeper *keeper)
{
    enum { OUTPUT, ORDERS };
    struct pollfd fds[] = { { keeper->output, POLLIN, 0 }, { STDIN_FILENO, POLLIN, 0 } };
    struct process pane;
    process_read(keeper->server.pane, &pane);
    while (poll(fds, COUNT_OF(fds), -1) >= 0 && (!fds[OUTPUT].revents || copy_to_log(keeper))) {
        if (fds[ORDERS].revents && !take_orders(keeper)) {
            fds[ORDERS].fd = -1;
            process_signal(pane.id, SIGTERM);
        }
    }
    if (keeper->transcript.in_line)
        dprintf(STDOUT_FILENO, "\n");
    lines_free(&keeper->orders);
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "pane") == 0)
        return hold_pane();
    if (argc != 5 || strcmp(argv[1], "keep") != 0) {
        fputs(TERMINAL_PROGRAM " keeps the terminal of a job; see `tessel shell --help`\n", stderr);
        return 2;
    }
    /* The server stays beneath it, which is how the shim knows them from the job's own. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    fd_write_all(STDIN_FILENO, &(pid_t){ getpid() }, sizeof(pid_t));
    fcntl(TERMINAL_HANDOVER_FD, F_SETFD, FD_CLOEXEC);
    setenv("SHELL", "/bin/sh", 1);
    umask(077);
    struct keeper keeper = { .server = { .folder = argv[2], .name = argv[3], .job = argv[4] } };
    struct error err;
    if (start(&keeper, &err) < 0) {
        dprintf(TERMINAL_HANDOVER_FD, "%s", err.text);
        return EXIT_FAILURE;
    }
    close(TERMINAL_HANDOVER_FD);
    serve(&keeper);
    while (wait(NULL) > 0)
        continue;
    return EXIT_SUCCESS;
}
