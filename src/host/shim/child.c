/* A submitted job: the shim forks the command, and reaps it and all its orphans. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/file.h"
#include "host/exec/ci.h"
#include "host/exec/command.h"
#include "host/exec/inherit.h"
#include "host/exec/output_file.h"
#include "host/shim/copier.h"
#include "host/shim/shim.h"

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

int child_open_output(struct shim *shim, struct error *err)
{
    const struct launch *launch = shim->launch;
    if (!launch->spec->output) {
        snprintf(shim->record.log, sizeof shim->record.log, "%s", launch->log);
        return output_open(&shim->writer.output, launch, err);
    }
    if ((shim->copier = copier_start(launch, err)) < 0)
        return error_result(err);
    int copy = fcntl(shim->copier, F_DUPFD_CLOEXEC, 0);
    return copy < 0 ? error_set(err, EIO, "cannot prepare to run it: %m") : copy;
}

/* Where the command's process has the socket to its -o file's copier. */
enum { COPIER_FD = STDERR_FILENO + 1 };

static int open_output_file(const struct shim *shim)
{
    const struct launch *launch = shim->launch;
    struct error err;
    if (make_parent_folders(launch->log, 0777, &err) < 0)
        command_fail(shim->failure, EXIT_TESSEL_FAILED, "%s", err.text);
    int fd = open(launch->log, launch_output_flags(launch), 0666);
    fd = fd < 0 ? -errno : output_file_hand_over(COPIER_FD, fd, geteuid());
    if (fd < 0)
        command_fail(shim->failure, EXIT_TESSEL_FAILED, "cannot write to %s: %s", launch->log,
                     strerror(-fd));
    return fd;
}

/* Nothing of the shim's is left open, and nothing of the job's is touched, before it is the owner.
 */
static void become_owner(const struct shim *shim, int output)
{
    bool has_file = shim->launch->spec->output;
    int nothing = open("/dev/null", O_RDWR);
    dup2(nothing, STDIN_FILENO);
    dup2(has_file ? nothing : output, STDOUT_FILENO);
    dup2(STDOUT_FILENO, STDERR_FILENO);
    if (has_file)
        dup2(output, COPIER_FD);
    close_from(COPIER_FD + has_file);
    int result = chdir("/") < 0 ? -errno : identity_assume(shim->launch->owner);
    if (result < 0)
        command_fail(shim->failure, EXIT_TESSEL_FAILED, "cannot become its owner: %s",
                     strerror(-result));
}

static _Noreturn void become_command(const struct shim *shim, struct strv *env, int output)
{
    const struct spec *spec = shim->launch->spec;
    if (spec->gitlab) {
        dup2(output, STDOUT_FILENO);
        dup2(output, STDERR_FILENO);
        ci_become_executor(shim->launch, env, -1, shim->failure);
    }
    become_owner(shim, output);

    umask(spec->context.umask);
    inherit_add_signals(&spec->context);
    if (spec->output) {
        dup2(open_output_file(shim), STDOUT_FILENO);
        dup2(STDOUT_FILENO, STDERR_FILENO);
        close_from(STDERR_FILENO + 1);
    }
    if (chdir(spec->cwd) < 0)
        command_fail(shim->failure, EXIT_TESSEL_FAILED, "cannot enter %s: %m", spec->cwd);
    inherit_apply_limits(&spec->context);
    command_exec(spec->command.items, env->items, shim->failure);
}

static struct strv environment_of(const struct shim *shim)
{
    const struct strv *submitted = &shim->launch->spec->context.env;
    struct strv env = { 0 };
    AUTO_STRV struct strv forced = { 0 };
    AUTO_STRV struct strv defaults = { 0 };
    for (size_t i = 0; i < submitted->count; i++)
        strv_add(&env, submitted->items[i]);
    shim_environment(shim, &forced, &defaults);
    command_merge_env(&env, &forced, &defaults);
    return env;
}

static int admit(struct shim *shim, pid_t pid, int gate, struct error *err)
{
    struct process self = { .id = shim->record.shim }, first;
    bool placed = false;
    bool asks = cgroup_is_set(&shim->record.cgroup);
    if (pid < 0 || (asks && read(gate, &placed, sizeof placed) < 0) || !process_read(pid, &first))
        return error_set(err, EIO, "cannot make a process for it: %m");
    setpgid(pid, pid);
    if (shim_confine(shim, &first, placed, err) < 0)
        return error_set(err, EIO, "%s", err->text);
    return shim_admit(shim, &self, &first, err);
}

/* The child says whether it is in its cgroup, if it has one, and then waits at a gate until the
 * record is marked. */
static int fork_command(struct shim *shim, int output, struct error *err)
{
    int gate[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate) < 0)
        return error_set(err, EIO, "cannot prepare to run it: %m");
    AUTO_CLOSE int opener = gate[1];
    AUTO_STRV struct strv env = environment_of(shim);
    shim->failure = command_failure_page();
    bool placed;
    pid_t pid = cgroup_fork(&shim->record.cgroup, &placed);
    if (pid == 0) {
        close(opener);
        close(SHIM_CONTROL_FD); /* or the daemon would take this process for a living shim */
        close(SHIM_CHANNEL_FD);
        if (cgroup_is_set(&shim->record.cgroup))
            fd_write_all(gate[0], &placed, sizeof placed);
        command_pass_gate(gate[0]);
        become_command(shim, &env, output);
    }
    drop_fd(&gate[0]);
    if (admit(shim, pid, opener, err) < 0)
        return error_result(err);
    fd_write_all(opener, "", 1);
    return 0;
}

static int start(struct shim *shim, struct error *err)
{
    AUTO_CLOSE int output = child_open_output(shim, err);
    return output < 0 ? output : child_watch(shim, err) ?: fork_command(shim, output, err);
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
