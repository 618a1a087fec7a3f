#include "host/shim/terminal.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/fd_pass.h"
#include "base/os/paths.h"
#include "base/os/spawn.h"
#include "host/exec/command.h"
#include "host/exec/port.h"
#include "host/exec/socket_folder.h"
#include "host/exec/terminal_protocol.h"
#include "host/shim/recipients.h"
#include "host/shim/shim.h"

/* For a notice to reach the screen before tmux is frozen; for a shell to save its history. */
enum { SHOW_MS = 200, HANG_UP_MS = 1000 };

int terminal_open(struct shim *shim, struct error *err)
{
    int ends[2];
    if (!*shim->record.sockets)
        return error_set(err, EPERM,
                         "its terminal needs a folder in /tmp, which is full or read-only");
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return error_set(err, EIO, "cannot prepare to run it: %m");
    int64_t patience = shim->launch->spec->attach_ms;
    shim->terminal.attach_by = patience ? clock_steady_ms() + patience : NEVER;
    shim->terminal.socket = ends[0];
    return ends[1];
}

/* By way of a process that exits, so that it is no child of the command's. */
static void start_keeper(const struct shim *shim, char *const *env, int handover)
{
    AUTO_FREE char *program = NULL;
    AUTO_FREE char *name = socket_folder_terminal_name(shim->state_dir, shim->launch->id);
    struct short_text job = format_integer(shim->launch->id);
    struct error err;
    if (program_find(TERMINAL_PROGRAM, &program, &err) < 0)
        command_fail(shim->failure, EXIT_TESSEL_FAILED, "%s", err.text);
    const char *argv[] = { program, "keep", shim->record.sockets, name, job.text, NULL };
    pid_t between = fork();
    if (between == 0) {
        pid_t pid = spawn(&(struct spawn){ .argv = argv,
                                           .env = env,
                                           .fds = { -1, -1, -1, handover },
                                           .n_fds = TERMINAL_HANDOVER_FD + 1,
                                           .own_session = true });
        _exit(pid < 0);
    }
    if (between > 0)
        waitpid(between, NULL, 0);
}

/* In place of the terminal, the keeper may send why there is none. */
static int await_terminal(const struct shim *shim, int handover)
{
    char cause[256] = "";
    int tty = -1;
    recv(handover, cause, sizeof cause - 1, MSG_PEEK);
    if (fds_receive(handover, &tty, 1) < 0)
        command_fail(shim->failure, EXIT_TESSEL_FAILED, "it has no terminal: %s",
                     *cause ? cause : TERMINAL_PROGRAM " did not run");
    return tty;
}

void terminal_enter(const struct shim *shim, struct strv *env)
{
    int ends[2];
    if (!shim->launch->spec->terminal)
        return;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        command_fail(shim->failure, EXIT_TESSEL_FAILED, "cannot make its terminal: %m");
    start_keeper(shim, env->items, ends[1]);
    close(ends[1]);
    int tty = await_terminal(shim, ends[0]);
    if (setsid() < 0 || ioctl(tty, TIOCSCTTY, 0) < 0)
        command_fail(shim->failure, EXIT_TESSEL_FAILED, "cannot take its terminal: %m");
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        dup2(tty, fd);
    command_set_variable(env, "TERM=" TERMINAL_TYPE, true);
    const char *host = shim->launch->spec->ssh_host;
    if (shim->record.port)
        dprintf(STDERR_FILENO, "tessel: %s\n",
                port_remark(shim->record.port, host ? NULL : shim->launch->user, host));
}

void terminal_spare(struct shim *shim, struct processes *list)
{
    struct terminal *terminal = &shim->terminal;
    struct process keeper;
    if (terminal->socket < 0 ||
        (!terminal->keeper && read(terminal->socket, &terminal->keeper, sizeof(pid_t)) <= 0) ||
        !process_read(terminal->keeper, &keeper))
        return;
    AUTO(processes_free) struct processes spared = { 0 };
    APPEND(spared.items, spared.count) = keeper;
    process_add_descendants(&spared, 0);
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (!processes_have(&spared, list->items[i].id.pid))
            list->items[kept++] = list->items[i];
    list->count = kept;
}

/* Never waits, since the keeper is the user's to stop. Consumes `order`. */
static bool tell(const struct terminal *terminal, json_t *order)
{
    AUTO_STRBUF struct strbuf line = { 0 };
    lines_encode(&line, order);
    json_decref(order);
    return send(terminal->socket, line.data, line.length, MSG_NOSIGNAL) > 0;
}

bool terminal_say(struct shim *shim, const char *text)
{
    return shim->terminal.socket >= 0 &&
           tell(&shim->terminal, json_pack("{so}", "say", json_from_text(text)));
}

/* One who has not asked for the stop keeps the prompt for as long as may be. */
void terminal_on_stop(struct shim *shim, const struct reason *reason, int64_t grace_ms)
{
    struct terminal *terminal = &shim->terminal;
    if (terminal->socket < 0 || !grace_ms)
        return;
    bool unforeseen = reason->code == REASON_PREEMPTED || reason->code == REASON_IDLE_GPU;
    AUTO_FREE char *text = xasprintf("this job ends within %s: it %s%s", format_span(grace_ms).text,
                                     reason->code == REASON_CANCELLED ? "was " : "", reason->text);
    if (terminal->hang_up_at == NEVER)
        terminal_say(shim, text);
    tell(terminal, json_pack("{sI sb}", "ends_in_ms", (json_int_t)grace_ms, "soon", true));
    terminal->attach_by = terminal->warn_at = NEVER;
    terminal->hang_up_at =
        MIN(terminal->hang_up_at, clock_steady_ms() + (unforeseen ? grace_ms - HANG_UP_MS : 0));
}

void terminal_on_pause(struct shim *shim)
{
    if (terminal_say(shim,
                     "this job is being paused; from another terminal, `tessel why` says why"))
        clock_sleep_ms(SHOW_MS);
}

/* Those that are still the job's own work. */
static size_t count_programs(struct shim *shim)
{
    family_refresh(&shim->family);
    const struct processes *members = &shim->family.members;
    AUTO(processes_free) struct processes live = { 0 };
    for (size_t i = 0; i < members->count; i++)
        if (process_is_live(&members->items[i]))
            APPEND(live.items, live.count) = members->items[i];
    terminal_spare(shim, &live);
    return live.count;
}

/* A shell at its prompt ignores SIGTERM. */
static void hang_up_if_idle(struct shim *shim)
{
    const struct strv *command = &shim->launch->spec->command;
    if (command->count == 1 && recipients_is_shell(command->items[0]) && count_programs(shim) == 1)
        process_signal(shim->record.first, SIGHUP);
}

/* Ten minutes and one minute before the limit, but not in the first half of a job's time. */
static int64_t next_warning_at(int64_t limit_ms, int64_t limit_at, int64_t now)
{
    const int64_t leads[] = { MIN(10 * MINUTE_MS, limit_ms / 2), MIN(MINUTE_MS, limit_ms / 2) };
    for (size_t i = 0; limit_at != NEVER && i < COUNT_OF(leads); i++)
        if (limit_at - leads[i] > now)
            return limit_at - leads[i];
    return NEVER;
}

static void follow_limit(struct shim *shim, int64_t limit_ms, int64_t limit_at, int64_t now)
{
    struct terminal *terminal = &shim->terminal;
    if (limit_at == terminal->limit_at && now < terminal->warn_at)
        return;
    int64_t left = limit_at == NEVER ? 0 : MAX(limit_at - now, 1);
    bool soon = left && left <= MIN(10 * MINUTE_MS, limit_ms / 2);
    terminal->limit_at = limit_at;
    terminal->warn_at = next_warning_at(limit_ms, limit_at, now);
    tell(terminal, json_pack("{sI sb}", "ends_in_ms", (json_int_t)left, "soon", soon));
    AUTO_FREE char *text = xasprintf(
        "this job reaches its time limit in %s; `tessel edit %" PRId64 " -t SPAN` asks for more",
        format_span((left + SECOND_MS - 1) / SECOND_MS * SECOND_MS).text, shim->launch->id);
    if (soon)
        terminal_say(shim, text);
}

bool terminal_keep_time(struct shim *shim, int64_t limit_ms, int64_t limit_at, struct reason *ret)
{
    struct terminal *terminal = &shim->terminal;
    if (terminal->socket < 0)
        return true;
    int64_t now = clock_steady_ms();
    if (terminal->hang_up_at == NEVER)
        follow_limit(shim, limit_ms, limit_at, now);
    if (now >= terminal->hang_up_at) {
        terminal->hang_up_at = now + SHOW_MS;
        hang_up_if_idle(shim);
    }
    if (now < terminal->attach_by)
        return true;
    terminal->attach_by = NEVER;
    AUTO_FREE char *sign = xasprintf("%s/" TERMINAL_ATTACHED, shim->record.sockets);
    reason_set(ret, REASON_CANCELLED, "cancelled, as nobody attached to it in its first %s",
               format_span(shim->launch->spec->attach_ms).text);
    return lstat(sign, &(struct stat){ 0 }) == 0;
}

int64_t terminal_due_at(const struct terminal *terminal)
{
    return MIN(terminal->warn_at, MIN(terminal->attach_by, terminal->hang_up_at));
}

void terminal_close(struct shim *shim, bool at_once)
{
    struct terminal *terminal = &shim->terminal;
    if (terminal->socket >= 0 && !terminal->closed && (at_once || !count_programs(shim)))
        terminal->closed = shutdown(terminal->socket, SHUT_WR) == 0;
}
