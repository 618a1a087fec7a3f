#include "daemon/services/programs.h"

#include <fcntl.h>
#include <unistd.h>

#include "api/wire.h"
#include "base/os/file.h"
#include "base/os/lines.h"

void program_ask(struct daemon *daemon, char *program, json_t *question, int64_t timeout_ms,
                 child_done_fn *done, void *context)
{
    AUTO_STRBUF struct strbuf input = { 0 };
    lines_encode(&input, question);
    json_decref(question);
    struct child_order order = { .argv = (char *[]){ program, NULL },
                                 .env = environ,
                                 .cwd = ".",
                                 .input = &input,
                                 .timeout_ms = timeout_ms,
                                 .output_limit = WIRE_BACKLOG_MAX_BYTES };
    children_start(daemon_children(daemon), &order, done, context);
}

int program_serve(const char *name, json_t *settings, struct spawn order, pid_t *ret_pid,
                  struct error *err)
{
    AUTO_FREE char *program = NULL;
    AUTO_STRBUF struct strbuf text = { 0 };
    lines_encode(&text, settings);
    json_decref(settings);
    if (program_find(name, &program, err) < 0)
        return error_result(err);
    AUTO_CLOSE int input = file_in_memory(&text);
    AUTO_CLOSE int nothing = open("/dev/null", O_WRONLY | O_CLOEXEC);
    int ends[2];
    if (input < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, EIO, "%m");
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    fcntl(ours, F_SETFL, O_NONBLOCK);
    order.argv = (const char *[]){ program, "serve", NULL };
    order.env = environ;
    order.own_session = true;
    order.fds[STDIN_FILENO] = input;
    order.fds[STDOUT_FILENO] = nothing;
    order.fds[STDERR_FILENO] = -1;
    order.fds[order.n_fds - 1] = theirs;
    *ret_pid = spawn(&order);
    return *ret_pid < 0 ? error_set(err, EIO, "cannot run %s: %s", program, strerror(-*ret_pid))
                        : take_fd(&ours);
}
