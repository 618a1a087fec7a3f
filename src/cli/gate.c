#include "cli/gate.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cgroup/forking.h"
#include "exec/command.h"
#include "exec/inherit.h"
#include "term/term.h"

/* The child has this very memory, and the parent sleeps, until the command is executed. */
struct gate {
    struct gated_command command;
    char **env;
    int socket;
    bool has_cgroup, asked, answered;
};

static volatile sig_atomic_t put_off_stop;

static void note_stop(int number)
{
    put_off_stop = number;
}

/* The sleeping parent could not stop along with it, and the shell would wait for ever. */
static void put_off_stops(void)
{
    static const int stops[] = { SIGTSTP, SIGTTIN, SIGTTOU };
    struct sigaction noting = { .sa_handler = note_stop, .sa_flags = SA_RESTART }, before;
    for (size_t i = 0; i < COUNT_OF(stops); i++)
        if (sigaction(stops[i], &noting, &before) == 0 && before.sa_handler == SIG_IGN)
            signal(stops[i], SIG_IGN);
}

/* It may be killed at any moment, so it leaves the heap alone. The shim's answer is "go" or to hang
 * up, and stays for the parent to read. */
static void become_command(void *argument, bool placed)
{
    struct gate *gate = argument;
    const char *ready = placed && gate->has_cgroup ? "{\"op\":\"ready\",\"placed\":true}\n"
                                                   : "{\"op\":\"ready\"}\n";
    send(gate->socket, ready, strlen(ready), MSG_NOSIGNAL);
    gate->asked = true;
    put_off_stops();
    inherit_add_signals(gate->command.caller);
    char first;
    bool go = TEMP_FAILURE_RETRY(recv(gate->socket, &first, 1, MSG_PEEK)) == 1;
    gate->answered = true;
    if (go)
        command_exec(gate->command.argv, gate->env, gate->command.failure);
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

/* After its "go", the shim may signal the job at once. */
static bool has_answer(int socket)
{
    char first;
    return recv(socket, &first, 1, MSG_PEEK | MSG_DONTWAIT) == 1;
}

/* A shim that gives up kills what is in the job's cgroup. */
static bool was_killed(pid_t child)
{
    siginfo_t info;
    return waitid(P_PID, (id_t)child, &info, WEXITED | WNOWAIT) == 0 &&
           info.si_code == CLD_KILLED && info.si_status == SIGKILL;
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
    struct gate gate = { command, env.items, client_socket(client),
                         .has_cgroup = cgroup_is_set(&cgroup) };
    parent->shim = (pid_t)json_get_int(grant, "pid");
    put_off_stop = 0;
    parent->child = cgroup_vfork(&cgroup, become_command, &gate);
    if (parent->child < 0)
        return error_set(err, EIO, "cannot make a process: %m");
    if (!gate.answered && !has_answer(gate.socket) && !was_killed(parent->child))
        _exit(parent_mirror(take_back_child(parent, command.caller)));

    AUTO_JSON json_t *answer = NULL;
    if (!gate.asked || client_next_event(client, -1, &answer, err) < 0) {
        take_back_child(parent, command.caller);
        return error_set(err, ECONNRESET, "the job's shim went away");
    }
    if (put_off_stop)
        process_kill(parent->child, put_off_stop);
    AUTO_FREE char *notice = json_get_text(answer, "notice");
    if (notice)
        term_say("%s", notice);
    return 0;
}
