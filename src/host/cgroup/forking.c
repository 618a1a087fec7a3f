#include "host/cgroup/forking.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/os/file.h"

struct forking {
    const struct cgroup *cgroup;
    forked_fn *become;
    void *argument;
};

/* The heap may be the parent's, and is left alone. */
static bool join_v1(const struct cgroup *cgroup)
{
    const char *folders[CONTROL_COUNT];
    for (size_t i = 0, count = cgroup_list_folders(cgroup, folders); i < count; i++) {
        char path[PATH_MAX];
        if (cgroup->unified && strcmp(folders[i], cgroup->unified) == 0)
            continue;
        if (snprintf(path, sizeof path, "%s/tasks", folders[i]) >= (int)sizeof path ||
            file_write_existing(path, "0") < 0)
            return false;
    }
    return true;
}

__attribute__((noinline)) static _Noreturn void be_child(const struct forking *forking,
                                                         bool in_unified)
{
    forking->become(forking->argument,
                    (in_unified || !forking->cgroup->unified) && join_v1(forking->cgroup));
    _exit(EXIT_FAILURE);
}

static int open_unified(const struct cgroup *cgroup)
{
    return cgroup->unified ? open(cgroup->unified, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
}

static struct clone_args birth_in(int folder, uint64_t flags)
{
    return (struct clone_args){ .flags = flags | CLONE_INTO_CGROUP,
                                .exit_signal = SIGCHLD,
                                .cgroup = (unsigned)folder };
}

pid_t cgroup_fork(const struct cgroup *cgroup, forked_fn *become, void *argument)
{
    struct forking forking = { cgroup, become, argument };
    AUTO_CLOSE int folder = open_unified(cgroup);
    struct clone_args args = birth_in(folder, 0);
    pid_t pid = folder < 0 ? -1 : (pid_t)syscall(SYS_clone3, &args, sizeof args);
    bool in_unified = pid >= 0;
    if (pid < 0)
        pid = fork();
    if (pid == 0)
        be_child(&forking, in_unified);
    return pid;
}

/* The child runs on the caller's stack, so it must never return from the function that made the
 * call; and the C library has no wrapper. AddressSanitizer could not follow it. */
static pid_t vfork_into(int folder, const struct forking *forking)
{
#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__)
    struct clone_args args = birth_in(folder, CLONE_VM | CLONE_VFORK);
    long result = SYS_clone3;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(&args), "S"(sizeof args)
                     : "rcx", "r11", "memory");
    if (result == 0)
        be_child(forking, true);
    return (pid_t)result;
#else
    (void)folder, (void)forking;
    return -1;
#endif
}

static pid_t vfork_here(const struct forking *forking)
{
    pid_t pid = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (pid == 0)
        be_child(forking, false); /* NOLINT(clang-analyzer-unix.Vfork) */
    return pid;
}

pid_t cgroup_vfork(const struct cgroup *cgroup, forked_fn *become, void *argument)
{
    struct forking forking = { cgroup, become, argument };
    char **own = environ;
    AUTO_CLOSE int folder = open_unified(cgroup);
    pid_t pid = folder < 0 ? -1 : vfork_into(folder, &forking);
    if (pid < 0)
        pid = vfork_here(&forking);
    environ = own;
    return pid;
}
