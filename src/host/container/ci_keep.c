#include "host/container/ci_keep.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/os/paths.h"
#include "host/container/ci_serve.h"
#include "host/container/enclose.h"
#include "host/exec/ci.h"
#include "host/exec/command.h"
#include "host/exec/record.h"

static _Noreturn void become_executor(const struct keeper *keeper, const struct cgroup *cgroup,
                                      int socket)
{
    struct strv env = keeper->context->env, forced = { 0 }, defaults = { 0 };
    struct error err;
    dup2(KEEPER_STDOUT_FD, STDOUT_FILENO);
    dup2(KEEPER_STDERR_FD, STDERR_FILENO);
    if (cgroup_add(cgroup, getpid(), &err) < 0)
        command_fail(NULL, EXIT_TESSEL_FAILED, "%s", err.text);
    job_environment(keeper->launch, keeper->record, keeper->state_dir, &forced, &defaults);
    command_merge_env(&env, &forced, &defaults);
    ci_become_executor(keeper->launch, &env, socket, NULL);
}

static void tell(enum note_kind kind, int status)
{
    struct init_note note = { (int32_t)kind, status, -1, -1, "" };
    send(KEEPER_CHANNEL_FD, &note, sizeof note, MSG_NOSIGNAL);
}

/* Passes on the shim's signals until the executor has ended, and kills it if the shim goes. */
static int await_executor(pid_t executor)
{
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    AUTO_CLOSE int exits = signalfd(-1, &children, SFD_NONBLOCK | SFD_CLOEXEC);
    struct pollfd fds[] = { { KEEPER_CHANNEL_FD, POLLIN, 0 }, { exits, POLLIN, 0 } };
    int status;
    while (waitpid(executor, &status, WNOHANG) == 0) {
        poll(fds, COUNT_OF(fds), -1);
        struct signalfd_siginfo info;
        unsigned char signal = SIGKILL;
        while (read(exits, &info, sizeof info) > 0)
            continue;
        if (fds[0].revents && read(KEEPER_CHANNEL_FD, &signal, 1) <= 0)
            fds[0].fd = -1;
        if (fds[0].revents)
            process_kill(executor, signal & ~TO_FIRST_ONLY);
    }
    return status;
}

int ci_keep(struct keeper *keeper, struct error *err)
{
    AUTO_CGROUP struct cgroup helper = cgroup_child(&keeper->record->cgroup, "helper");
    int ends[2];
    if (program_find("tessel-init", &keeper->init, err) < 0 || enclose_parts(keeper, err) < 0 ||
        cgroup_create(&helper, &(struct cgroup_settings){ 0 }, err) < 0)
        return error_result(err);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, EIO, "cannot make a socket: %m");
    pid_t executor = fork();
    if (executor == 0)
        become_executor(keeper, &helper, ends[1]);
    close(ends[1]);
    pid_t server = executor < 0 ? -1 : fork();
    if (server == 0) {
        dup3(ends[0], KEEPER_CHANNEL_FD,
             O_CLOEXEC); /* so that it gives up when the executor does */
        ci_serve(keeper);
        _exit(EXIT_SUCCESS);
    }
    close(ends[0]);
    if (executor < 0)
        return error_set(err, EIO, "cannot make a process for it: %m");
    tell(NOTE_STARTED, 0);
    tell(NOTE_ENDED, await_executor(executor));
    if (server > 0)
        waitpid(server, NULL, 0);
    tell(NOTE_EMPTY, 0);
    return 0;
}
