#include "tools/owner/notify.h"

#include <event2/event.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/log.h"
#include "base/os/lines.h"
#include "daemon/process/children.h"
#include "tools/owner/submitter.h"

enum { TIMEOUT_MS = 60000, OUTPUT_MAX_BYTES = 1 << 20 };

struct running {
    struct event_base *loop;
    int64_t job;
};

static void on_done(void *argument, const char *failure, const struct strbuf *output)
{
    (void)output;
    const struct running *running = argument;
    if (failure)
        log_line("job %" PRId64 ": its --notify command %s", running->job, failure);
    event_base_loopbreak(running->loop);
}

static void run(const json_t *question, const struct identity *owner, const struct context *context)
{
    AUTO_FREE char *mask = xasprintf("%o", context->umask);
    AUTO_FREE char *cwd = json_get_text(question, "cwd");
    AUTO_FREE char *line = json_get_text(question, "line");
    AUTO_STRBUF struct strbuf input = { 0 };
    lines_encode(&input, json_object_get(question, "input"));
    /* The shell enters the job's folder, so that the time limit covers a file server that hangs. It
     * stays as the parent, by which `tessel submit` tells that the input is not meant for a job. */
    char *argv[] = { "/bin/sh",
                     "-c",
                     "umask $1; cd \"$2\" && \"${SHELL:-/bin/sh}\" -c \"$3\"; exit",
                     "tessel-notify",
                     mask,
                     cwd,
                     line,
                     NULL };
    struct child_order order = { .argv = argv,
                                 .env = context->env.items,
                                 .cwd = "/",
                                 .input = &input,
                                 .timeout_ms = TIMEOUT_MS,
                                 .output_limit = OUTPUT_MAX_BYTES,
                                 .identity = owner,
                                 .context = context };
    struct running running = { event_base_new(), json_get_int(question, "job") };
    struct children *children = children_new(running.loop);
    children_start(children, &order, on_done, &running);
    event_base_dispatch(running.loop);
    children_free(children);
    event_base_free(running.loop);
}

static int run_as_owner(const json_t *question, struct error *err)
{
    AUTO(identity_free) struct identity stored = { 0 };
    AUTO(context_free) struct context context = { 0 };
    struct identity *owner = NULL;
    int result = context_from_json(json_object_get(question, "context"), &context, err)
                     ?: submitter_renew(question, &stored, &owner, err);
    if (result == 0)
        run(question, owner, &context);
    else if (result != -EAGAIN)
        log_line("job %" PRId64 ": its --notify command is not run: %s",
                 json_get_int(question, "job"), err->text);
    return result == -EAGAIN ? result : 0;
}

int notify(const json_t *question, struct error *err)
{
    const char *path = json_get_string(question, "marker") ?: "";
    AUTO_CLOSE int marker = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (marker < 0 || flock(marker, LOCK_EX) < 0)
        return error_set(err, EIO, "cannot lock %s: %m", path);
    if (lseek(marker, 0, SEEK_END) > 0)
        return 0;
    if (run_as_owner(question, err) < 0)
        return error_result(err);
    if (ftruncate(marker, 1) < 0) /* which takes no room on the disk */
        log_line("cannot mark %s: %m", path);
    return 0;
}
