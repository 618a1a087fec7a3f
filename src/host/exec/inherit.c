#include "host/exec/inherit.h"

#include <sched.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/os/file.h"
#include "host/exec/confine.h"
#include "host/exec/family.h"

#define OOM_SCORE_FILE "/proc/self/oom_score_adj"
enum { IOPRIO_OF_PROCESS = 1 };

static void capture_signals(struct context *ret)
{
    sigprocmask(SIG_BLOCK, NULL, &ret->blocked);
    sigemptyset(&ret->ignored);
    for (int signal = 1; signal < NSIG; signal++) {
        struct sigaction action;
        if (sigaction(signal, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            sigaddset(&ret->ignored, signal);
    }
}

void inherit_capture(struct context *ret)
{
    for (char **variable = environ; variable && *variable; variable++)
        strv_add(&ret->env, *variable);
    ret->umask = umask(0);
    umask(ret->umask);
    ret->nice = getpriority(PRIO_PROCESS, 0);
    for (unsigned i = 0; i < RLIM_NLIMITS; i++)
        ret->has_limit[i] = getrlimit(i, &ret->limits[i]) == 0;
    capture_signals(ret);
}

void inherit_apply_limits(const struct context *context)
{
    umask(context->umask);
    setpriority(PRIO_PROCESS, 0, context->nice);
    for (unsigned i = 0; i < RLIM_NLIMITS; i++) {
        struct rlimit wanted = context->limits[i], own;
        if (!context->has_limit[i] || setrlimit(i, &wanted) == 0 || getrlimit(i, &own) < 0)
            continue;
        wanted.rlim_max = MIN(wanted.rlim_max, own.rlim_max);
        wanted.rlim_cur = MIN(wanted.rlim_cur, wanted.rlim_max);
        setrlimit(i, &wanted);
    }
}

void inherit_apply_signals(const struct context *context)
{
    /* libc keeps two signals to itself, which its posix_spawn() leaves ignored. */
    static const uint64_t default_action[8];
    for (int number = 1; number < NSIG; number++)
        if (signal(number, sigismember(&context->ignored, number) == 1 ? SIG_IGN : SIG_DFL) ==
            SIG_ERR)
            syscall(SYS_rt_sigaction, number, default_action, NULL, NSIG / 8);
    sigprocmask(SIG_SETMASK, &context->blocked, NULL);
}

void inherit_add_signals(const struct context *context)
{
    for (int number = 1; number < NSIG; number++)
        if (sigismember(&context->ignored, number) == 1)
            signal(number, SIG_IGN);
    sigprocmask(SIG_SETMASK, &context->blocked, NULL);
}

static rlim_t read_bound(const char *text)
{
    return *text == 'u' ? RLIM_INFINITY : strtoull(text, NULL, 10);
}

/* From /proc, since prlimit() on another user's process takes a capability that root may lack. */
void inherit_clamp(struct context *context, pid_t pid)
{
    enum { SOFT_COLUMN = 26, HARD_COLUMN = 47 };
    AUTO_STRBUF struct strbuf table = proc_file(pid, "limits");
    char *rest = table.data, *row;
    strsep(&rest, "\n");
    for (int i = 0; i < RLIM_NLIMITS && (row = strsep(&rest, "\n")) && strlen(row) > HARD_COLUMN;
         i++) {
        struct rlimit real = { read_bound(row + SOFT_COLUMN), read_bound(row + HARD_COLUMN) };
        struct rlimit *claimed = &context->limits[i];
        if (!context->has_limit[i])
            *claimed = real;
        *claimed = (struct rlimit){ MIN(claimed->rlim_cur, real.rlim_max),
                                    MIN(claimed->rlim_max, real.rlim_max) };
        context->has_limit[i] = true;
    }
}

void inherit_list_shortfalls(const struct context *context, bool own, struct strv *out)
{
    const char *fix = own ? "`tessel daemon stop`, then start it from this shell; jobs go on"
                          : "ask an administrator to raise the daemon's";
    for (unsigned i = 0; i < RLIM_NLIMITS; i++) {
        struct rlimit bound;
        if (context->has_limit[i] && getrlimit(i, &bound) == 0 &&
            context->limits[i].rlim_cur > bound.rlim_max)
            strv_add_owned(out,
                           xasprintf("the job's limit '%s' will be %llu, the daemon's own hard "
                                     "limit; for yours, %s",
                                     context_limit_name((int)i), (unsigned long long)bound.rlim_max,
                                     fix));
    }
    int own_nice = getpriority(PRIO_PROCESS, 0);
    if (own_nice > 0 && context->nice < own_nice && !(own && geteuid() == 0))
        strv_add_owned(out,
                       xasprintf("the job will run at nice %d, as the daemon does; for yours, %s",
                                 own_nice, fix));
}

void inherit_shed(void)
{
    struct context plain = { 0 };
    sigemptyset(&plain.ignored);
    sigemptyset(&plain.blocked);
    inherit_apply_signals(&plain);
    confine_to_cpus(0, NULL, 0);
    sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){ 0 });
    syscall(SYS_ioprio_set, IOPRIO_OF_PROCESS, 0, 0);
    AUTO_STRBUF struct strbuf oom_score = { 0 };
    if (file_read(OOM_SCORE_FILE, 16, &oom_score) == 0 && *strbuf_text(&oom_score) != '-')
        file_write_existing(OOM_SCORE_FILE, "0");
    setpriority(PRIO_PROCESS, 0, MIN(0, getpriority(PRIO_PROCESS, 0)));
    for (unsigned i = 0; i < RLIM_NLIMITS; i++) {
        struct rlimit limit;
        /* These two shape a process rather than merely bound it. */
        if (i == RLIMIT_STACK || i == RLIMIT_CORE || getrlimit(i, &limit) < 0)
            continue;
        limit.rlim_cur = limit.rlim_max;
        setrlimit(i, &limit);
    }
}
