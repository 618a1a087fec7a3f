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
#include "host/exec/job_files.h"
#include "host/exec/script_copy.h"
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

void stdio_close(struct stdio *stdio)
{
    for (size_t i = 0; i < COUNT_OF(stdio->fds); i++)
        drop_fd(&stdio->fds[i]);
}

static int duplicate(int fd, struct error *err)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return copy < 0 ? error_set(err, EIO, "cannot prepare to run it: %m") : copy;
}

static int start_copier(const struct shim *shim, const char *pattern, int *ret, struct error *err)
{
    *ret = copier_start(shim->launch, pattern, err);
    return *ret < 0 ? *ret : duplicate(*ret, err);
}

static int open_log(struct shim *shim, struct error *err)
{
    snprintf(shim->record.log, sizeof shim->record.log, "%s", shim->launch->log);
    return output_open(&shim->writer.output, shim->launch, err);
}

int child_open_stdio(struct shim *shim, struct stdio *ret, struct error *err)
{
    const struct spec *spec = shim->launch->spec;
    int *fds = ret->fds;
    if (!spec->terminal && (fds[STDIN_FILENO] = open("/dev/null", O_RDWR | O_CLOEXEC)) < 0)
        return error_set(err, EIO, "cannot open /dev/null: %m");
    fds[STDOUT_FILENO] =
        spec->output ? start_copier(shim, spec->output, &shim->copier, err) : open_log(shim, err);
    if (fds[STDOUT_FILENO] < 0)
        return error_result(err);
    /* After the log, which `shell` prints even if this fails. */
    if (spec->terminal && (fds[STDIN_FILENO] = terminal_open(shim, err)) < 0)
        return error_result(err);
    fds[STDERR_FILENO] = spec->error_output
                             ? start_copier(shim, spec->error_output, &shim->error_copier, err)
                             : duplicate(fds[spec->output ? STDIN_FILENO : STDOUT_FILENO], err);
    return MIN(fds[STDERR_FILENO], 0);
}

static int open_own_file(const void *unused, const char *path, int flags)
{
    struct error err;
    (void)unused;
    if (flags & O_CREAT && make_parent_folders(path, 0777, &err) < 0)
        return -err.code;
    int fd = open(path, flags, 0666);
    return fd < 0 ? -errno : fd;
}

/* Nothing of the shim's is left open, and nothing of the job's is touched, before it is the owner.
 */
static void become_owner(const struct shim *shim)
{
    close_from(STDERR_FILENO + 1);
    int result = chdir("/") < 0 ? -errno : identity_assume(shim->launch->owner);
    if (result < 0)
        command_fail(shim->failure, EXIT_TESSEL_FAILED, "cannot become its owner: %s",
                     strerror(-result));
}

static _Noreturn void become_command(const struct shim *shim, struct strv *env,
                                     const struct stdio *stdio)
{
    static const int standard[] = { STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO };
    const struct spec *spec = shim->launch->spec;
    struct strv words = { 0 };
    struct error err;
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        dup2(stdio->fds[fd], fd);
    if (spec->gitlab)
        ci_become_executor(shim->launch, env, -1, shim->failure);
    become_owner(shim);

    umask(spec->context.umask);
    inherit_add_signals(&spec->context);
    if (job_files_open(shim->launch, standard, open_own_file, NULL, &err) < 0)
        command_fail(shim->failure, EXIT_TESSEL_FAILED, "%s", err.text);
    terminal_enter(shim, env);
    if (chdir(spec->cwd) < 0)
        command_fail(shim->failure, EXIT_TESSEL_FAILED, "cannot enter %s: %m", spec->cwd);
    if (spec->slurm)
        command_set_variable(env, xasprintf("SLURM_TASK_PID=%d", getpid()), true);
    script_copy_command(spec, script_copy_path(spec, &shim->record), &words);
    code_watch_enter(&shim->code, spec, &words, env, shim->failure);
    inherit_apply_limits(&spec->context);
    command_exec(words.items, env->items, shim->failure);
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
    if (!shim->launch->spec->terminal) /* the leader of a group could start no session */
        setpgid(pid, pid);
    if (shim_confine(shim, &first, placed, err) < 0)
        return error_set(err, EIO, "%s", err->text);
    return shim_admit(shim, &self, &first, err);
}

/* The child says whether it is in its cgroup, if it has one, and then waits at a gate until the
 * record is marked. */
static int fork_command(struct shim *shim, const struct stdio *stdio, struct error *err)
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
        become_command(shim, &env, stdio);
    }
    drop_fd(&gate[0]);
    if (admit(shim, pid, opener, err) < 0)
        return error_result(err);
    fd_write_all(opener, "", 1);
    return 0;
}

static int start(struct shim *shim, struct error *err)
{
    AUTO(stdio_close) struct stdio stdio = { { -1, -1, -1 } };
    return child_open_stdio(shim, &stdio, err) ?: child_watch(shim, err) ?: fork_command(shim, &stdio, err);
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
