/* A submitted job: the shim forks the command, and reaps it and all its orphans. */
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "exec/ci.h"
#include "exec/command.h"
#include "exec/inherit.h"
#include "shim/shim.h"

static int open_output_file(const struct shim *shim)
{
    const struct launch *launch = shim->launch;
    struct error err;
    if (make_parent_folders(launch->log, 0777, &err) < 0)
        command_fail(shim->failure, EXIT_TESSEL_FAILED, "%s", err.text);
    int fd = open(launch->log, launch_output_flags(launch), 0666);
    if (fd < 0)
        command_fail(shim->failure, EXIT_TESSEL_FAILED, "cannot write to %s: %m", launch->log);
    return fd;
}

/* Nothing of the shim's is left open, and nothing of the job's is touched, before it is the owner.
 */
static void become_owner(const struct shim *shim, int output)
{
    int nothing = open("/dev/null", O_RDWR);
    dup2(nothing, STDIN_FILENO);
    dup2(output < 0 ? nothing : output, STDOUT_FILENO);
    dup2(STDOUT_FILENO, STDERR_FILENO);
    close_from(STDERR_FILENO + 1);
    int result = chdir("/") < 0 ? -errno : identity_assume(shim->launch->owner);
    if (result < 0)
        command_fail(shim->failure, EXIT_TESSEL_FAILED, "cannot become its owner: %s",
                     strerror(-result));
}

static _Noreturn void become_command(const struct shim *shim, int gate, int output)
{
    const struct spec *spec = shim->launch->spec;
    close(SHIM_CONTROL_FD); /* or the daemon would take this process for a living shim */
    if (shim->has_channel)
        close(SHIM_CHANNEL_FD);
    setpgid(0, 0);
    struct strv env = spec->context.env, forced = { 0 }, defaults = { 0 };
    shim_environment(shim, &forced, &defaults);
    command_merge_env(&env, &forced, &defaults);
    command_pass_gate(gate);
    if (spec->gitlab) {
        dup2(output, STDOUT_FILENO);
        dup2(output, STDERR_FILENO);
        ci_become_executor(shim->launch, &env, -1, shim->failure);
    }
    become_owner(shim, output);

    umask(spec->context.umask);
    inherit_add_signals(&spec->context);
    if (output < 0) {
        dup2(open_output_file(shim), STDOUT_FILENO);
        dup2(STDOUT_FILENO, STDERR_FILENO);
        close_from(STDERR_FILENO + 1);
    }
    if (chdir(spec->cwd) < 0)
        command_fail(shim->failure, EXIT_TESSEL_FAILED, "cannot enter %s: %m", spec->cwd);
    inherit_apply_limits(&spec->context);
    command_exec(spec->command.items, env.items, shim->failure);
}

int child_watch(struct shim *shim, struct error *err)
{
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    shim->child_signals = signalfd(-1, &children, SFD_NONBLOCK | SFD_CLOEXEC);
    if (shim->child_signals < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return error_set(err, EIO, "cannot prepare to run it: %m");
    return 0;
}

static int start(struct shim *shim, struct error *err)
{
    AUTO_CLOSE int output = -1;
    if (!shim->launch->spec->output && (output = output_open(&shim->output, shim->launch, err)) < 0)
        return output;

    shim->failure = command_failure_page();
    int gate[2];
    if (child_watch(shim, err) < 0)
        return error_result(err);
    if (pipe2(gate, O_CLOEXEC) < 0)
        return error_set(err, EIO, "cannot prepare to run it: %m");

    pid_t pid = fork();
    if (pid == 0) {
        close(gate[1]);
        become_command(shim, gate[0], output);
    }
    close(gate[0]);
    AUTO_CLOSE int opener = gate[1];
    struct process self = { .id = shim->record.shim }, first;
    if (pid < 0 || !process_read(pid, &first))
        return error_set(err, EIO, "cannot make a process for it: %m");
    if (shim_confine(shim, &first, err) < 0)
        return error_set(err, EIO, "%s", err->text);
    if (shim_admit(shim, &self, &first, err) < 0)
        return error_result(err);
    fd_write_all(opener, "", 1);
    return 0;
}

static int descriptor(const struct shim *shim)
{
    return shim->child_signals;
}

static void reap(struct shim *shim)
{
    struct signalfd_siginfo info;
    while (read(shim->child_signals, &info, sizeof info) > 0)
        continue;

    struct outcome *outcome = &shim->record.outcome;
    int status;
    struct rusage usage;
    pid_t pid;
    while ((pid = wait4(-1, &status, WNOHANG | __WALL, &usage)) > 0) {
        timeradd(&shim->reaped.ru_utime, &usage.ru_utime, &shim->reaped.ru_utime);
        timeradd(&shim->reaped.ru_stime, &usage.ru_stime, &shim->reaped.ru_stime);
        shim->reaped.ru_maxrss = MAX(shim->reaped.ru_maxrss, usage.ru_maxrss);
        if (pid != shim->record.first.pid || shim->first_ended)
            continue;
        outcome_set_status(outcome, status);
        if (!outcome->reason.code)
            outcome->reason = *shim->failure;
        shim->first_ended = true;
    }
    shim->parent_childless = pid < 0;
    command_note_usage(outcome, &shim->reaped);
}

static void finish(struct shim *shim)
{
    drop_fd(&shim->child_signals);
}

const struct starter child_starter = { start, descriptor, reap, finish, NULL };
