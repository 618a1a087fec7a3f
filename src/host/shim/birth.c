#include "host/shim/birth.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/file.h"
#include "host/cgroup/forking.h"
#include "host/exec/ci.h"
#include "host/exec/command.h"
#include "host/exec/inherit.h"
#include "host/exec/output_file.h"
#include "host/shim/alarm.h"

/* How long a shim may be deaf to orders, while a child that shares its memory gets going. */
enum { QUICK_PATIENCE_MS = 1000, DEATH_PATIENCE_MS = 200 };

/* It ends even a wait that only SIGKILL could, and a death by it has no other cause. */
#define TOO_SLOW_SIGNAL SIGRTMAX

struct birth {
    struct shim *shim;
    struct strv env;
    int output;
    int gate[2]; /* the forked child's end, and the shim's */
    bool admitted;
};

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

static _Noreturn void become_command(struct birth *birth)
{
    const struct shim *shim = birth->shim;
    const struct spec *spec = shim->launch->spec;
    if (spec->gitlab) {
        dup2(birth->output, STDOUT_FILENO);
        dup2(birth->output, STDERR_FILENO);
        ci_become_executor(shim->launch, &birth->env, -1, shim->failure);
    }
    become_owner(shim, birth->output);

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
    command_exec(spec->command.items, birth->env.items, shim->failure);
}

static int admit(struct shim *shim, pid_t pid, bool placed, struct error *err)
{
    struct process self = { .id = shim->record.shim }, first;
    if (pid < 0 || !process_read(pid, &first))
        return error_set(err, EIO, "cannot make a process for it: %m");
    if (shim_confine(shim, &first, placed, err) < 0)
        return error_set(err, EIO, "%s", err->text);
    return shim_admit(shim, &self, &first, err);
}

static void wait_at_gate(void *argument, bool placed)
{
    struct birth *birth = argument;
    close(birth->gate[1]);
    close(SHIM_CONTROL_FD); /* or the daemon would take this process for a living shim */
    if (birth->shim->has_channel)
        close(SHIM_CHANNEL_FD);
    setpgid(0, 0);
    fd_write_all(birth->gate[0], &placed, sizeof placed);
    command_pass_gate(birth->gate[0]);
    become_command(birth);
}

static int by_fork(struct birth *birth, struct error *err)
{
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, birth->gate) < 0)
        return error_set(err, EIO, "cannot prepare to run it: %m");
    AUTO_CLOSE int opener = birth->gate[1];
    pid_t pid = cgroup_fork(&birth->shim->record.cgroup, wait_at_gate, birth);
    drop_fd(&birth->gate[0]);
    bool placed = false;
    if (pid > 0 && read(opener, &placed, sizeof placed) != sizeof placed)
        placed = false;
    if (admit(birth->shim, pid, placed, err) < 0)
        return error_result(err);
    fd_write_all(opener, "", 1);
    return 0;
}

/* It keeps the attempt's pipe open until it has marked the record, so even if the shim is killed,
 * the daemon does not judge before then. */
static void admit_self(void *argument, bool placed)
{
    struct birth *birth = argument;
    struct error ignored;
    setpgid(0, 0);
    if (admit(birth->shim, getpid(), placed, &ignored) < 0 ||
        !alarm_signal_self(TOO_SLOW_SIGNAL, QUICK_PATIENCE_MS))
        return;
    birth->admitted = true;
    become_command(birth);
}

/* The shim wakes a moment before the kernel can say, and the signal may come so late that the
 * process seems to have executed its command. */
static bool died_of_slowness(const struct shim *shim, pid_t pid)
{
    for (int waited = 0;; waited++) {
        siginfo_t end = { 0 };
        struct process first;
        if (waitid(P_PID, (id_t)pid, &end, WEXITED | WNOHANG | WNOWAIT) < 0 || end.si_pid)
            return end.si_code == CLD_KILLED && end.si_status == TOO_SLOW_SIGNAL;
        if (waited >= DEATH_PATIENCE_MS &&
            (!process_find(shim->record.first, &first) || first.has_executed))
            return false;
        clock_sleep_ms(1);
    }
}

/* Returns false if the command has certainly not run, as on a file server that hangs. */
static bool by_vfork(struct birth *birth)
{
    int64_t began = clock_steady_ms();
    pid_t pid = cgroup_vfork(&birth->shim->record.cgroup, admit_self, birth);
    bool slow = clock_steady_ms() - began >= QUICK_PATIENCE_MS / 2;
    if (birth->admitted && !(slow && died_of_slowness(birth->shim, pid)))
        return true;
    int status = 0;
    if (pid > 0)
        waitpid(pid, &status, 0);
    if (!birth->admitted && WIFSIGNALED(status))
        _exit(EXIT_FAILURE); /* it may have died halfway through a change to this very heap */
    birth->shim->family.members.count = 0;
    return false;
}

/* Another user's process must never share the memory of root's shim. */
static bool may_share_memory(const struct birth *birth)
{
    const struct shim *shim = birth->shim;
    const struct spec *spec = shim->launch->spec;
    return shim->record.uid == geteuid() && !spec->output && !spec->gitlab &&
           sigismember(&spec->context.blocked, TOO_SLOW_SIGNAL) != 1 &&
           sigismember(&spec->context.ignored, TOO_SLOW_SIGNAL) != 1;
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

int birth_give(struct shim *shim, int output, struct error *err)
{
    AUTO_STRV struct strv env = environment_of(shim);
    struct birth birth = { shim, env, .output = output };
    shim->failure = command_failure_page();
    return may_share_memory(&birth) && by_vfork(&birth) ? 0 : by_fork(&birth, err);
}
