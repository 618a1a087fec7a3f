#include "host/shim/shells.h"

#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "host/exec/family.h"

/* How long a shell is kept from other work, and the rest of a pipeline has to finish. */
enum { PATIENCE_MS = 1000 };

struct shell {
    struct process_id id;
    struct processes commands; /* that have not yet been seen to succeed */
    bool reads;                /* from a pipe, as for $(train) */
    int64_t release_at;
    struct processes children; /* just before it was paused */
};

static bool sleeps_in(pid_t pid, const char *part)
{
    AUTO_STRBUF struct strbuf function = proc_file(pid, "wchan");
    return strstr(strbuf_text(&function), part);
}

/* One that neither waits for its children nor reads their output has other work. */
static void pause_shell(struct shell *shell, const struct process *process)
{
    pid_t pid = shell->id.pid;
    processes_free(&shell->children);
    process_list_children(process, &shell->children);
    shell->reads = sleeps_in(pid, "pipe_");
    bool idle = shell->reads || sleeps_in(pid, "do_wait") || sleeps_in(pid, "sigsuspend");
    shell->release_at = idle ? NEVER : clock_steady_ms() + PATIENCE_MS;
    process_signal(shell->id, SIGSTOP);
}

void shells_hold(struct shells *shells, const struct process *command)
{
    struct process parent;
    if (!process_read(command->parent, &parent))
        return;
    size_t at = 0;
    while (at < shells->count && !process_id_equal(shells->items[at].id, parent.id))
        at++;
    if (at == shells->count) {
        APPEND(shells->items, shells->count) = (struct shell){ .id = parent.id };
        pause_shell(&shells->items[at], &parent);
    }
    struct shell *shell = &shells->items[at];
    APPEND(shell->commands.items, shell->commands.count) = *command;
    /* Until it has stopped, it can still collect a command that is quick to end. */
    for (int64_t due = clock_steady_ms() + PATIENCE_MS;
         process_find(shell->id, &parent) && parent.state == 'R' && clock_steady_ms() < due;)
        clock_sleep_ms(1);
}

static bool has_succeeded(const struct process *zombie)
{
    enum { NAME = 2, EXIT_STATUS = 52 };
    AUTO_STRBUF struct strbuf stat = proc_file(zombie->id.pid, "stat");
    const char *at = strrchr(strbuf_text(&stat), ')');
    for (int field = NAME; at && field < EXIT_STATUS; field++)
        at = strchr(at + 1, ' ');
    return at && strtol(at, NULL, 10) == 0;
}

/* Forgets those that have succeeded. One that was collected unseen may have failed. */
static bool a_command_has_failed(struct processes *commands)
{
    struct process command;
    for (size_t i = commands->count; i-- > 0;) {
        bool found = process_find(commands->items[i].id, &command);
        if (found && process_is_live(&command))
            continue;
        if (!found || !has_succeeded(&command))
            return true;
        commands->items[i] = commands->items[--commands->count];
    }
    return false;
}

static bool is_due(struct shell *shell, const struct process *process)
{
    AUTO(processes_free) struct processes children = { 0 };
    process_list_children(process, &children);
    size_t live = 0;
    for (size_t i = 0; i < children.count; i++)
        live += process_is_live(&children.items[i]) &&
                processes_have(&shell->children, children.items[i].id.pid);
    /* One has ended, or the shell had moved on by the time that it stopped. */
    if (live < MAX(children.count, shell->children.count))
        shell->release_at = MIN(shell->release_at, clock_steady_ms() + PATIENCE_MS);
    if (shell->reads)
        process_add_descendants(&children, 0);
    for (size_t i = 0; shell->reads && i < children.count; i++)
        if (sleeps_in(children.items[i].id.pid, "pipe_write"))
            return true;
    return !live || clock_steady_ms() >= shell->release_at;
}

/* Returns whether it is still to be followed. */
static bool follow_up(struct shell *shell, int signal)
{
    struct process process;
    if (!process_find(shell->id, &process) || !process_is_live(&process))
        return false;
    bool paused = process.state == 'T';
    if (paused && !is_due(shell, &process))
        return true;
    bool failed = a_command_has_failed(&shell->commands);
    if (failed)
        process_signal(shell->id, signal);
    if (failed || !shell->commands.count)
        return false;
    if (paused)
        process_signal(shell->id, SIGCONT);
    else
        pause_shell(shell, &process);
    return true;
}

static void let_go(struct shell *shell)
{
    process_signal(shell->id, SIGCONT);
    processes_free(&shell->commands);
    processes_free(&shell->children);
}

bool shells_follow_up(struct shells *shells, int signal)
{
    for (size_t i = shells->count; i-- > 0;) {
        if (follow_up(&shells->items[i], signal))
            continue;
        let_go(&shells->items[i]);
        shells->items[i] = shells->items[--shells->count];
    }
    return shells->count;
}

void shells_free(struct shells *shells)
{
    for (size_t i = 0; i < shells->count; i++)
        let_go(&shells->items[i]);
    free(shells->items);
    *shells = (struct shells){ 0 };
}
