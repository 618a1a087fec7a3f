#include "ui/cli/remote/session.h"

#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/file.h"
#include "base/os/paths.h"
#include "base/os/process.h"
#include "base/text/text.h"

#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-+@/"

enum {
    CHATTER_MAX_BYTES = MIB, /* from a login, on either stream */
    EXIT_WAIT_MS = 1000,
    CAUSE_WAIT_MS =
        10000, /* where its status says what is wrong, and no other host is kept waiting */
    EXIT_POLL_MS = 2,
    EXIT_NO_SSH = 254,
    EXIT_SSH_FAILED = 255,
    EXIT_NO_TESSEL = 127,
};

bool host_is_here(const char *host)
{
    struct utsname own;
    return uname(&own) == 0 && (strcasecmp(host, own.nodename) == 0 ||
                                (strlen(host) == strcspn(own.nodename, ".") &&
                                 strncasecmp(host, own.nodename, strlen(host)) == 0));
}

int host_check(const char *host, struct error *err)
{
    if (!*host || *host == '-' || strstr(host, "@-") || host[strspn(host, PLAIN ":%[]")] ||
        strlen(host) > HOST_MAX_BYTES)
        return error_set(err, EINVAL,
                         "'%.60s' is no host's name; write it as for ssh, like gpu2 or me@gpu2, "
                         "and put ssh's options in ~/.ssh/config",
                         host);
    return 0;
}

int host_patience(int64_t usual_ms, int64_t *ret_ms, struct error *err)
{
    const char *text = getenv("TESSEL_HOST_TIMEOUT");
    *ret_ms = usual_ms;
    return text && *text && parse_span(text, ret_ms, err) < 0
               ? error_prefix(err, "TESSEL_HOST_TIMEOUT")
               : 0;
}

int session_take_signals(struct error *err)
{
    static const int numbers[] = { SIGHUP,  SIGINT,  SIGQUIT,  SIGTERM, SIGUSR1,
                                   SIGUSR2, SIGTSTP, SIGWINCH, SIGALRM };
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        struct sigaction action;
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&set, numbers[i]);
    }
    int fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    sigaddset(&set, SIGPIPE);
    sigprocmask(SIG_BLOCK, &set, NULL);
    signal(SIGCHLD, SIG_DFL);
    return fd < 0 ? error_set(err, EIO, "cannot prepare to run ssh: %m") : fd;
}

void session_return_signals(const sigset_t *mask)
{
    signal(SIGPIPE, signal(SIGPIPE, SIG_IGN));
    sigprocmask(SIG_SETMASK, mask, NULL);
}

/* Every login shell reads this alike, for it has no backslash, newline or ! in its quotes. A
 * command's PATH often lacks what a login's has, so it also looks in the usual places, and where
 * this tessel is. One that is too old fails, and says its release. */
static char *far_command(void)
{
    AUTO_FREE char *own = realpath("/proc/self/exe", NULL);
    char *end = own && !own[strspn(own, PLAIN)] ? strstr(own, "/libexec/tessel/") : NULL;
    return xasprintf("exec /bin/sh -c 'for t in tessel \"$HOME/.local/bin/tessel\" "
                     "\"$HOME/bin/tessel\" /usr/local/bin/tessel %.*s/bin/tessel; do "
                     "command -v \"$t\" >/dev/null || continue; "
                     "\"$t\" " LINK_ARGUMENT " 2>/dev/null || { echo; \"$t\" --version; }; exit; "
                     "done; exit %d'",
                     end ? (int)(end - own) : 0, own ?: "", EXIT_NO_TESSEL);
}

static void add_ssh_command(const struct session *session, struct strv *argv)
{
    strv_add_all(argv, (const char *[]){ "ssh", "-T", "-oRemoteCommand=none",
                                         "-oPermitLocalCommand=no", NULL });
    if (session->unattended)
        strv_add(argv, "-oBatchMode=yes");
    if (!session->rides_outages)
        strv_add(argv, "-oServerAliveInterval=10");
    /* A shared connection would keep the port after this command. */
    if (session->forward)
        strv_add_all(argv, (const char *[]){ "-oControlPath=none", "-L", session->forward, NULL });
    else
        strv_add(argv, "-oClearAllForwardings=yes");
    strv_add_all(argv, (const char *[]){ "--", session->host, NULL });
    strv_add_owned(argv, far_command());
}

/* ssh stays in this process group, to ask for passwords. The keys that signal that group are meant
 * for the command, so it has them blocked; ignoring them would not last under ControlMaster. */
static _Noreturn void become_ssh(const struct session *session, char *const *argv, const int fds[3])
{
    sigset_t keys;
    sigemptyset(&keys);
    if (!host_is_here(session->host)) {
        sigaddset(&keys, SIGINT);
        sigaddset(&keys, SIGQUIT);
        sigaddset(&keys, SIGTSTP);
    }
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (session->unattended) { /* BatchMode does not reach the ssh of a ProxyJump */
        setsid();
        setenv("SSH_ASKPASS_REQUIRE", "never", 1);
    }
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        dup2(fds[fd], fd);
    close_from(STDERR_FILENO + 1);
    sigprocmask(SIG_SETMASK, &keys, NULL);
    execvp(argv[0], argv);
    _exit(EXIT_NO_SSH);
}

int session_start(struct session *session, struct error *err)
{
    session->link = (struct link){ .in = -1, .out = -1, .ended = true };
    session->remarks_fd = session->status = -1;
    AUTO_STRV struct strv argv = { 0 };
    if (host_is_here(session->host))
        strv_add_all(&argv, (const char *[]){ "/proc/self/exe", LINK_ARGUMENT, NULL });
    else
        add_ssh_command(session, &argv);

    int in[2] = { -1, -1 }, out[2] = { -1, -1 }, remarks[2] = { -1, -1 };
    bool failed = pipe2(in, O_CLOEXEC) < 0 || pipe2(out, O_CLOEXEC) < 0 ||
                  pipe2(remarks, O_CLOEXEC) < 0 || (session->pid = fork()) < 0;
    if (failed)
        error_format(err, EIO, "cannot start ssh: %m");
    else if (session->pid == 0)
        become_ssh(session, argv.items, (int[]){ in[0], out[1], remarks[1] });
    drop_fd(&in[0]);
    drop_fd(&out[1]);
    drop_fd(&remarks[1]);
    session->link = link_over(out[0], in[1]);
    session->remarks_fd = remarks[0];
    fcntl(remarks[0], F_SETFL, O_NONBLOCK);
    return failed ? error_result(err) : 0;
}

void session_watch(const struct session *session, struct pollfd fds[SESSION_FDS])
{
    link_watch(&session->link, fds);
    fds[2] = (struct pollfd){ session->remarks_fd, POLLIN, 0 };
}

static void read_remarks(struct session *session)
{
    char chunk[LINK_CHUNK_BYTES];
    ssize_t got = read(session->remarks_fd, chunk, sizeof chunk);
    if (got == 0)
        drop_fd(&session->remarks_fd);
    if (got > 0 && !session->unattended)
        fd_write_all(STDERR_FILENO, chunk, (size_t)got);
    if (got > 0 && session->remarks.length < CHATTER_MAX_BYTES)
        strbuf_add(&session->remarks, chunk, (size_t)got);
}

static void seek_greeting(struct session *session)
{
    static const char greeting[] = "\n" LINK_GREETING;
    struct link *link = &session->link;
    const char *text = strbuf_text(&link->received), *end = text + link->received.length;
    const char *line = memmem(text, link->received.length, greeting, strlen(greeting));
    const char *line_end = line ? memchr(line + 1, '\n', (size_t)(end - line - 1)) : NULL;
    if (!line_end) {
        link->ended |= link->received.length > CHATTER_MAX_BYTES;
        return;
    }
    char *release;
    if (strtol(line + strlen(greeting), &release, 10) != LINK_VERSION) {
        snprintf(session->other_release, sizeof session->other_release, "tessel%.*s",
                 (int)strcspn(release, "\n"), release);
        link->ended = true;
        return;
    }
    session->greeted = true;
    link->taken = (size_t)(line_end + 1 - text);
    link_send_json(link, FRAME_REQUEST, TAKE(session->request));
}

void session_move(struct session *session, const struct pollfd fds[SESSION_FDS])
{
    if (fds[2].revents)
        read_remarks(session);
    link_move(&session->link, fds);
    if (!session->greeted && fds[0].revents)
        seek_greeting(session);
}

bool session_next(struct session *session, struct frame *ret, json_t **ret_control)
{
    if (!session->greeted || session->status >= 0 || !link_next(&session->link, ret))
        return false;
    if (ret->kind != FRAME_CONTROL)
        return true;
    const json_t *control = *ret_control = json_parse(ret->data, ret->size);
    int status = (int)json_get_figure(control, "status");
    if (status >= 0 && !WIFSTOPPED(status))
        session->status = status;
    if (json_object_get(control, "errno"))
        session->start_errno = (int)json_get_int(control, "errno");
    return true;
}

/* Returns ssh's exit status; -1 if it had to be killed, or was. */
static int collect_ssh(struct session *session, int64_t patience_ms)
{
    pid_t pid = session->pid;
    int status = 0;
    session->pid = 0;
    if (pid <= 0)
        return -1;
    for (int64_t end = clock_steady_ms() + patience_ms;; clock_sleep_ms(EXIT_POLL_MS)) {
        if (waitpid(pid, &status, WNOHANG) != 0)
            return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
        if (clock_steady_ms() >= end)
            break;
    }
    /* A proxy that hangs would stay. One that has led to a host may be serving other sessions. */
    struct processes proxies = { 0 };
    struct process ssh;
    if (!session->greeted && process_read(pid, &ssh))
        process_list_children(&ssh, &proxies);
    for (size_t i = 0; i < proxies.count; i++)
        process_signal(proxies.items[i].id, SIGTERM);
    processes_free(&proxies);
    process_kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    return -1;
}

/* Without its full stop. It cuts up the text. */
static const char *last_line(struct strbuf *text)
{
    char *last = NULL;
    for (char *rest = text->data, *line; (line = strsep(&rest, "\r\n"));)
        last = *line ? line : last;
    if (last && last[strlen(last) - 1] == '.')
        last[strlen(last) - 1] = '\0';
    return last ?: "";
}

int session_explain(struct session *session, struct error *err)
{
    const char *host = session->host, *answer = last_line(&session->link.received);
    int64_t patience = session->greeted || session->unattended ? EXIT_WAIT_MS : CAUSE_WAIT_MS;
    int status = collect_ssh(session, *session->other_release ? 0 : patience);
    read_remarks(session);
    if (session->start_errno)
        return error_set(err, EIO, "cannot start the command on %s: %s", host,
                         strerror(session->start_errno));
    if (session->greeted)
        return error_set(err, EUNREACHED, "the connection to %s was lost", host);
    if (*session->other_release)
        return error_set(err, EUNREACHED,
                         "%s has %s, whose -H does not work with this tessel " TESSEL_VERSION
                         "; install the same release on both",
                         host, session->other_release);
    if (status == 0 && strstr(answer, "tessel ") == answer)
        return error_set(err, EUNREACHED, "%s has %.40s, which is too old for -H; upgrade it there",
                         host, answer);
    if (status == EXIT_NO_SSH)
        return error_set(err, EUNREACHED,
                         "-H needs ssh, which is not on the PATH; install OpenSSH");
    if (status == EXIT_NO_TESSEL)
        return error_set(err, EUNREACHED,
                         "%s has no tessel on the PATH that ssh gives commands, nor in "
                         "~/.local/bin; install it, or link to it from there",
                         host);
    const char *remark = last_line(&session->remarks);
    return error_set(err, EUNREACHED, "%s %s%s%.300s; see that `ssh %s tessel --version` works%s",
                     status == EXIT_SSH_FAILED ? "cannot reach" : "tessel did not start on", host,
                     *remark ? ": " : "", remark, host,
                     session->unattended ? " with no question" : "");
}

void session_end(struct session *session)
{
    drop_fd(&session->link.out);
    collect_ssh(session, session->status >= 0 ? EXIT_WAIT_MS : 0);
    link_free(&session->link);
    drop_fd(&session->remarks_fd);
    strbuf_free(&session->remarks);
    json_decref(TAKE(session->request));
}
