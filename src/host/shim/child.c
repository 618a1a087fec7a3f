/* A submitted job: the shim forks the command, and reaps it and all its orphans. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/exec/command.h"
#include "host/shim/birth.h"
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
        return output_open(&shim->scribe.output, launch, err);
    }
    if ((shim->copier = copier_start(launch, err)) < 0)
        return error_result(err);
    int copy = fcntl(shim->copier, F_DUPFD_CLOEXEC, 0);
    return copy < 0 ? error_set(err, EIO, "cannot prepare to run it: %m") : copy;
}

static int start(struct shim *shim, struct error *err)
{
    AUTO_CLOSE int output = child_open_output(shim, err);
    return output < 0 ? output : child_watch(shim, err) ?: birth_give(shim, output, err);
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
