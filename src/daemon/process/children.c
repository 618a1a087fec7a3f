#include "daemon/process/children.h"

#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/os/file.h"
#include "base/os/process.h"
#include "base/os/spawn.h"
#include "base/text/signame.h"
#include "host/exec/inherit.h"

enum { OUTPUT, ERRORS, STREAMS, ERRORS_KEPT_BYTES = 4096, LAST_WORDS_BYTES = 200 };

struct stream {
    struct child *child;
    int fd;
    struct event *readable;
    struct strbuf text;
};

struct child {
    struct children *all;
    pid_t pid;
    int64_t timeout_ms;
    size_t output_limit;
    struct stream streams[STREAMS];
    struct event *timer;
    char *failure;
    child_done_fn *done;
    void *context;
    struct child *prev, *next;
};

struct children {
    struct event_base *loop;
    struct event *exited;
    struct child *list;
};

static void close_stream(struct stream *stream)
{
    if (stream->readable)
        event_free(TAKE(stream->readable));
    drop_fd(&stream->fd);
}

static void free_child(struct child *child)
{
    DL_DELETE(child->all->list, child);
    for (int i = 0; i < STREAMS; i++) {
        close_stream(&child->streams[i]);
        strbuf_free(&child->streams[i].text);
    }
    event_free(child->timer);
    free(child->failure);
    free(child);
}

static void finish(struct child *child)
{
    child->done(child->context, child->failure, &child->streams[OUTPUT].text);
    free_child(child);
}

/* Takes `failure`. The report comes from the timer, since a killed process may take long to go. */
static void give_up(struct child *child, char *failure)
{
    if (child->pid > 0)
        process_kill_group(child->pid, SIGKILL);
    child->pid = 0;
    child->failure = failure;
    for (int i = 0; i < STREAMS; i++)
        close_stream(&child->streams[i]);
    event_active(child->timer, EV_TIMEOUT, 0);
}

static void on_timer(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    struct child *child = argument;
    if (!child->failure)
        give_up(child, xasprintf("gave no answer within %s", format_span(child->timeout_ms).text));
    finish(child);
}

/* False if there was nothing to read. */
static bool read_stream(struct stream *stream)
{
    struct child *child = stream->child;
    char chunk[65536];
    ssize_t got = stream->fd < 0 ? -1 : read(stream->fd, chunk, sizeof chunk);
    if (got == 0)
        close_stream(stream);
    if (got <= 0)
        return false;
    strbuf_add(&stream->text, chunk, (size_t)got);
    if (stream == &child->streams[ERRORS] && stream->text.length > ERRORS_KEPT_BYTES)
        strbuf_consume(&stream->text, stream->text.length - ERRORS_KEPT_BYTES);
    else if (stream == &child->streams[OUTPUT] && stream->text.length > child->output_limit)
        give_up(child,
                xasprintf("printed over %s", format_size((int64_t)child->output_limit).text));
    return true;
}

static void on_readable(evutil_socket_t fd, short what, void *stream)
{
    (void)fd, (void)what;
    read_stream(stream);
}

/* With the last line of its stderr, where a traceback has its point. */
static char *describe_exit(int status, struct strbuf *errors)
{
    while (errors->length && strchr("\r\n ", errors->data[errors->length - 1]))
        errors->data[--errors->length] = '\0';
    const char *text = strbuf_text(errors), *newline = strrchr(text, '\n');
    AUTO_FREE char *how = WIFEXITED(status)
                              ? xasprintf("exited with status %d", WEXITSTATUS(status))
                              : xasprintf("was killed by %s", format_signal(WTERMSIG(status)).text);
    return xasprintf("%s%s%.*s", how, *text ? ": " : "", LAST_WORDS_BYTES,
                     newline ? newline + 1 : text);
}

static void collect(struct child *child, int status)
{
    /* A pipe holds one chunk, unless somebody who is still there enlarged it. */
    for (int i = 0; i < STREAMS; i++)
        for (int chunks = 0; chunks < 32 && read_stream(&child->streams[i]); chunks++)
            continue;
    if (status != 0 && !child->failure)
        child->failure = describe_exit(status, &child->streams[ERRORS].text);
    finish(child);
}

static void on_exited(evutil_socket_t signal, short what, void *argument)
{
    (void)signal, (void)what;
    const struct children *children = argument;
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        struct child *child = children->list;
        while (child && child->pid != pid)
            child = child->next;
        if (child)
            collect(child, status);
    }
}

struct children *children_new(struct event_base *loop)
{
    struct children *children = xcalloc(1, sizeof *children);
    children->loop = loop;
    children->exited = evsignal_new(loop, SIGCHLD, on_exited, children);
    event_add(children->exited, NULL);
    return children;
}

void children_free(struct children *children)
{
    if (!children)
        return;
    struct child *child, *next;
    DL_FOREACH_SAFE(children->list, child, next)
        free_child(child);
    event_free(children->exited);
    free(children);
}

/* Returns the child's end, or -1. */
static int open_stream(struct child *child, struct stream *stream)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    stream->child = child;
    stream->fd = ends[0];
    stream->readable =
        event_new(child->all->loop, ends[0], EV_READ | EV_PERSIST, on_readable, stream);
    event_add(stream->readable, NULL);
    return ends[1];
}

static void apply_limits(const void *context)
{
    inherit_apply_limits(context);
}

/* Returns 0 or an errno value. */
static int start(struct child *child, const struct child_order *order)
{
    AUTO_CLOSE int input = file_in_memory(order->input);
    AUTO_CLOSE int output = open_stream(child, &child->streams[OUTPUT]);
    AUTO_CLOSE int errors = order->shares_log ? fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0)
                                              : open_stream(child, &child->streams[ERRORS]);
    if (input < 0 || output < 0 || errors < 0)
        return input < 0 ? -input : errno;

    if (order->function && (child->pid = fork()) == 0) {
        setsid();
        dup2(output, STDOUT_FILENO);
        dup2(errors, STDERR_FILENO);
        close_from(STDERR_FILENO + 1); /* it may hang, and must not keep the daemon's lock */
        order->function(child->context);
        _exit(EXIT_SUCCESS);
    }
    if (order->function)
        return child->pid < 0 ? errno : 0;
    /* Or it could not open /dev/stdout. */
    if (order->identity && geteuid() == 0 &&
        (fchown(output, order->identity->uid, (gid_t)-1) < 0 ||
         fchown(errors, order->identity->uid, (gid_t)-1) < 0))
        return errno;
    child->pid = spawn(&(struct spawn){ .argv = (const char *const *)order->argv,
                                        .env = order->env,
                                        .fds = { input, output, errors },
                                        .n_fds = 3,
                                        .cwd = order->cwd,
                                        .own_session = true,
                                        .identity = order->identity,
                                        .prepare = order->context ? apply_limits : NULL,
                                        .context = order->context });
    return child->pid < 0 ? -child->pid : 0;
}

void children_start(struct children *children, const struct child_order *order, child_done_fn *done,
                    void *context)
{
    struct child *child = xmalloc(sizeof *child);
    *child = (struct child){ .all = children,
                             .timeout_ms = order->timeout_ms,
                             .output_limit = order->output_limit,
                             .streams = { { .fd = -1 }, { .fd = -1 } },
                             .done = done,
                             .context = context };
    child->timer = evtimer_new(children->loop, on_timer, child);
    DL_APPEND(children->list, child);
    struct timeval timeout = clock_timeval(order->timeout_ms);
    event_add(child->timer, &timeout);
    int cause = start(child, order);
    if (cause)
        give_up(child, xasprintf("cannot be run: %s: %s", order->argv[0], strerror(cause)));
}

void children_cancel(struct children *children, const void *context)
{
    struct child *child, *next;
    DL_FOREACH_SAFE(children->list, child, next) {
        if (child->context != context)
            continue;
        if (child->pid > 0)
            process_kill_group(child->pid, SIGKILL);
        free_child(child);
    }
}
