#include "ui/cli/gate.h"

#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/cgroup/cgroup.h"
#include "host/exec/command.h"
#include "host/exec/inherit.h"
#include "ui/term/term.h"

static _Noreturn void become_command(struct gated_command command, char **env, int shim, int gate,
                                     bool placed)
{
    const char *ready = placed ? "{\"op\":\"ready\",\"placed\":true}\n" : "{\"op\":\"ready\"}\n";
    send(shim, ready, strlen(ready), MSG_NOSIGNAL);
    close(shim);
    inherit_add_signals(command.caller);
    command_pass_gate(gate);
    command_exec(command.argv, env, command.failure);
}

static int take_back_child(struct parent *parent, const struct context *caller)
{
    int status = 0;
    process_kill(parent->child, SIGKILL);
    waitpid(parent->child, &status, 0);
    prctl(PR_SET_CHILD_SUBREAPER, 0);
    drop_fd(&parent->signals);
    inherit_add_signals(caller);
    return status;
}

/* A shim that gives up kills what is in the job's cgroup, so SIGKILL is not taken for the user's.
 */
static bool died_of_users_signal(pid_t child)
{
    siginfo_t info = { 0 };
    return waitid(P_PID, (id_t)child, &info, WEXITED | WNOWAIT | WNOHANG) == 0 && info.si_pid &&
           !(info.si_code == CLD_KILLED && info.si_status == SIGKILL);
}

/* The shim's answer is "go" or to hang up. After "go" it may signal the job at once, so false means
 * that the child died before there was one. */
static bool await_answer(const struct parent *parent, int socket)
{
    struct pollfd fds[] = { { socket, POLLIN, 0 }, { parent->signals, POLLIN, 0 } };
    for (;;) {
        poll(fds, COUNT_OF(fds), -1);
        parent_forward_signals(parent);
        bool died = died_of_users_signal(parent->child);
        if (poll(fds, 1, 0) > 0)
            return true;
        if (died)
            return false;
    }
}

int gate_start(struct client *client, const json_t *grant, struct gated_command command,
               struct parent *parent, struct error *err)
{
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return error_set(err, EIO, "cannot prepare to run the command: %m");
    if (parent_prepare(parent, err) < 0)
        return error_result(err);
    AUTO_STRV struct strv env = command_env_with(grant);
    AUTO_CGROUP struct cgroup cgroup = cgroup_from_json(json_object_get(grant, "cgroup"));
    parent->shim = (pid_t)json_get_int(grant, "pid");
    int gate[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate) < 0)
        return error_set(err, EIO, "cannot prepare to run the command: %m");
    AUTO_CLOSE int opener = gate[1];
    bool placed;
    parent->child = cgroup_fork(&cgroup, &placed);
    if (parent->child == 0) {
        close(opener);
        become_command(command, env.items, client_socket(client), gate[0],
                       placed && cgroup_is_set(&cgroup));
    }
    drop_fd(&gate[0]);
    if (parent->child < 0)
        return error_set(err, EIO, "cannot make a process: %m");
    if (!await_answer(parent, client_socket(client)))
        _exit(parent_mirror(take_back_child(parent, command.caller)));

    AUTO_JSON json_t *answer = NULL;
    if (client_next_event(client, -1, &answer, err) < 0) {
        take_back_child(parent, command.caller);
        return error_set(err, ECONNRESET, "the job's shim went away");
    }
    AUTO_FREE char *notice = json_get_text(answer, "notice");
    if (notice)
        term_say("%s", notice);
    send(opener, "", 1, MSG_NOSIGNAL);
    return 0;
}
