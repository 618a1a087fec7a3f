#include "ui/cli/parent.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/process.h"
#include "host/exec/inherit.h"

void parent_note_signals(struct context *ret)
{
    struct sigaction action;
    sigprocmask(SIG_BLOCK, NULL, &ret->blocked);
    sigemptyset(&ret->ignored);
    if (sigaction(SIGCHLD, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
        sigaddset(&ret->ignored, SIGCHLD);
}

int parent_prepare(struct parent *parent, struct error *err)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    signal(SIGCHLD, SIG_DFL); /* if ignored, the child's status would be thrown away */
    parent->signals = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC);
    return parent->signals < 0 ? error_set(err, EIO, "cannot prepare to make a process: %m") : 0;
}

void parent_close_inherited(void)
{
    /* tessel's own are all close-on-exec, and no inherited one is. */
    DIR *fds = opendir("/proc/self/fd");
    if (!fds)
        return;
    for (const struct dirent *entry; (entry = readdir(fds));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (entry->d_name[0] != '.' && fd != STDERR_FILENO && fcntl(fd, F_GETFD) == 0)
            close(fd);
    }
    closedir(fds);
}

static void take_default_action(int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    sigprocmask(SIG_BLOCK, &one, NULL);
}

/* The terminal signals the whole foreground group, so the child has these already. A hangup goes to
 * a session's leader alone. */
static bool child_has_it(const struct parent *parent, const struct signalfd_siginfo *info)
{
    if (info->ssi_code != SI_KERNEL)
        return (pid_t)info->ssi_pid == parent->child ||
               (parent->shim && (pid_t)info->ssi_pid == parent->shim);
    switch (info->ssi_signo) {
    case SIGINT:
    case SIGQUIT:
    case SIGTSTP:
    case SIGTTIN:
    case SIGTTOU:
    case SIGWINCH:
        return true;
    case SIGHUP:
        return getsid(0) != getpid();
    default:
        return false;
    }
}

void parent_forward_signals(const struct parent *parent)
{
    struct signalfd_siginfo info;
    while (read(parent->signals, &info, sizeof info) == sizeof info)
        if (info.ssi_signo != SIGCHLD && !parent->child_ended && !child_has_it(parent, &info))
            process_kill(parent->child, (int)info.ssi_signo);
}

void parent_attend(struct parent *parent)
{
    parent_forward_signals(parent);
    int status;
    struct rusage usage;
    pid_t pid;
    while ((pid = wait4(-1, &status, WNOHANG | WUNTRACED | __WALL, &usage)) > 0) {
        if (pid != parent->child || parent->child_ended ||
            (WIFSTOPPED(status) && WSTOPSIG(status) == SIGSTOP && parent->shim_may_pause))
            continue;
        if (WIFSTOPPED(status)) {
            take_default_action(WSTOPSIG(status));
            if (parent->wake_too)
                process_kill(parent->wake_too, SIGCONT);
        } else {
            parent->child_ended = true;
            parent->status = status;
            parent->usage = usage;
        }
    }
    parent->childless = pid < 0;
}

pid_t parent_shed_children(const struct context *signals, struct error *err)
{
    siginfo_t info;
    if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0)
        return 0;
    struct parent relay = { 0 };
    if (parent_prepare(&relay, err) < 0)
        return error_result(err);
    pid_t self = getpid();
    relay.child = fork();
    if (relay.child < 0)
        return error_set(err, EIO, "cannot make a process: %m");
    if (relay.child == 0) {
        drop_fd(&relay.signals);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != self)
            raise(SIGKILL);
        inherit_add_signals(signals);
        return self;
    }
    parent_close_inherited();
    while (!relay.child_ended) {
        poll(&(struct pollfd){ .fd = relay.signals, .events = POLLIN }, 1, -1);
        parent_attend(&relay);
    }
    _exit(parent_mirror(relay.status));
}

int parent_mirror(int status)
{
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    prctl(PR_SET_DUMPABLE, 0); /* the core that matters is the command's */
    take_default_action(WTERMSIG(status));
    return 128 + WTERMSIG(status);
}
