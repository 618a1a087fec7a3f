#include "tools/hook/run.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/file.h"
#include "base/os/lines.h"
#include "base/os/spawn.h"
#include "base/os/trust.h"
#include "base/text/escape.h"
#include "base/text/signame.h"
#include "base/text/utf8.h"

enum { LOOK_MS = 50, OUTPUT_KEPT_BYTES = 4096 };

struct hook_process {
    pid_t pid;
    int output, exits;
    struct strbuf said;
};

static void hook_process_free(struct hook_process *process)
{
    drop_fd(&process->output);
    drop_fd(&process->exits);
    strbuf_free(&process->said);
}

/* A bare name is sought in the folder, and then on the hook's own PATH. */
static char *find_program(const char *name, const char *folder, const struct strv *env)
{
    AUTO_FREE char *beside = xasprintf("%s%s", *name == '/' ? "" : folder, name);
    if (strchr(name, '/') || access(beside, F_OK) == 0)
        return TAKE(beside);
    for (size_t i = 0; i < env->count; i++) {
        AUTO_FREE char *variable = xstrdup(env->items[i]);
        char *rest = variable;
        for (bool is_path = strcmp(strsep(&rest, "="), "PATH") == 0; is_path && rest;) {
            AUTO_FREE char *path = xasprintf("%s/%s", strsep(&rest, ":"), name);
            if (access(path, X_OK) == 0)
                return TAKE(path);
        }
    }
    return TAKE(beside);
}

static int start(const json_t *order, struct hook_process *ret, struct error *err)
{
    AUTO_STRV struct strv command = { 0 };
    AUTO_STRV struct strv env = { 0 };
    AUTO_FREE char *folder = json_get_text(order, "folder");
    json_to_strv(json_object_get(order, "command"), &command);
    json_to_strv(json_object_get(order, "env"), &env);
    if (!command.count || !folder)
        return error_set(err, EIO, "cannot be run: its order is damaged");
    AUTO_FREE char *program = find_program(command.items[0], folder, &env);
    if (trust_check_path(program, err) < 0 || trust_check_command(&command, folder, err) < 0)
        return error_prefix(err, "is refused");

    AUTO_STRBUF struct strbuf text = { 0 };
    lines_encode(&text, json_object_get(order, "input"));
    AUTO_CLOSE int input = file_in_memory(&text);
    sigset_t exits;
    sigemptyset(&exits);
    sigaddset(&exits, SIGCHLD);
    ret->exits = signalfd(-1, &exits, SFD_CLOEXEC | SFD_NONBLOCK);
    int ends[2];
    if (input < 0 || ret->exits < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return error_set(err, EIO, "cannot be run: %m");
    AUTO_CLOSE int output = ends[1];
    ret->output = ends[0];
    fcntl(ret->output, F_SETFL, O_NONBLOCK);

    mode_t mask = umask(022);
    ret->pid = spawn(&(struct spawn){ .program = program,
                                      .argv = (const char *const *)command.items,
                                      .env = env.items,
                                      .fds = { input, output, output },
                                      .n_fds = 3,
                                      .cwd = folder,
                                      .own_session = true });
    umask(mask);
    return ret->pid < 0
               ? error_set(err, EIO, "cannot be run: %s: %s", command.items[0], strerror(-ret->pid))
               : 0;
}

static void take_output(struct hook_process *process)
{
    char chunk[65536];
    ssize_t got = read(process->output, chunk, sizeof chunk);
    if (got == 0)
        drop_fd(&process->output);
    if (got > 0)
        strbuf_add(&process->said, chunk,
                   MIN((size_t)got, OUTPUT_KEPT_BYTES - process->said.length));
}

/* Leaves it uncollected, so that the number of its group stays its own. */
static bool has_exited(const struct hook_process *process)
{
    siginfo_t info = { 0 };
    return waitid(P_PID, (id_t)process->pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid;
}

/* Returns whether it has exited by the deadline, and before `give_up` says to. */
static bool await_exit(struct hook_process *process, int64_t deadline, bool (*give_up)(void))
{
    while (!has_exited(process)) {
        if (clock_steady_ms() >= deadline || (give_up && give_up()))
            return false;
        struct pollfd fds[] = { { process->output, POLLIN, 0 }, { process->exits, POLLIN, 0 } };
        poll(fds, COUNT_OF(fds), MIN(LOOK_MS, clock_timeout_until(deadline)));
        struct signalfd_siginfo ignored;
        while (read(process->exits, &ignored, sizeof ignored) > 0)
            continue;
        take_output(process);
    }
    take_output(process);
    return true;
}

/* One that is stuck in a driver is not waited for. */
static void stop(struct hook_process *process)
{
    process_kill_group(process->pid, SIGTERM);
    await_exit(process, clock_steady_ms() + HOOK_KILL_AFTER_MS - LOOK_MS, NULL);
    process_kill_group(process->pid, SIGKILL);
    await_exit(process, clock_steady_ms() + LOOK_MS, NULL);
}

static int see_through(struct hook_run *run, struct hook_process *process, struct error *err)
{
    int64_t timeout_ms = json_get_int(run->order, "timeout_ms");
    int64_t deadline = clock_steady_ms() + timeout_ms;
    bool exited = await_exit(process, deadline, run->is_unwanted);
    run->stopped = !exited && clock_steady_ms() < deadline;
    if (!exited)
        stop(process);
    int status = -1;
    waitpid(process->pid, &status, WNOHANG);
    if (run->stopped || (exited && status == 0))
        return 0;
    if (!exited)
        return error_set(err, EIO, "was stopped at its time limit of %s",
                         format_span_exact(timeout_ms).text);
    if (WIFEXITED(status))
        return error_set(err, EIO, "exited with status %d", WEXITSTATUS(status));
    return error_set(err, EIO, "was killed by %s", format_signal(WTERMSIG(status)).text);
}

static void note_failure(struct hook_run *run, const char *how, const struct strbuf *said)
{
    const char *text = strbuf_text(said), *first = text + strspn(text, " \t\r\n");
    AUTO_FREE char *line = xstrndup(first, strcspn(first, "\r\n"));
    AUTO_FREE char *shown_line = escape_text(line);
    AUTO_FREE char *shown_text = escape_text(text);
    AUTO_FREE char *failure = xasprintf("%s%s%s", how, *line ? ": " : "", shown_line);
    size_t length = utf8_cut(failure, MIN(strlen(failure), sizeof run->note.failure - 1));
    snprintf(run->note.failure, sizeof run->note.failure, "%.*s", (int)length, failure);
    log_line("%s: the %s hook %s%s%s", json_show(run->order, "about").text, hook_name(run->kind),
             how, *text ? ": " : "", shown_text);
}

void hook_run(struct hook_run *run)
{
    AUTO(hook_process_free) struct hook_process process = { .output = -1, .exits = -1 };
    struct error err;
    struct process started;
    int result = start(run->order, &process, &err);
    if (result == 0 && run->record_fd >= 0 && process_read(process.pid, &started)) {
        run->note.process = started.id;
        hook_note_write(run->record_fd, run->kind, &run->note);
    }
    if (result < 0 || see_through(run, &process, &err) < 0)
        note_failure(run, err.text, &process.said);
    run->note.ended = true;
}
