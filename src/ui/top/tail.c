#include "ui/top/top.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/paths.h"
#include "base/os/process.h"
#include "base/os/spawn.h"

enum { LINES_KEPT = 1000, LINE_MAX_BYTES = 2000, CHUNK_BYTES = 65536, TAB_WIDTH = 8 };

int tail_open(struct tail *tail, int64_t id, struct error *err)
{
    AUTO_FREE char *client = NULL;
    int ends[2];
    if (program_find("../../bin/tessel", &client, err) < 0)
        return error_result(err);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_set(err, EIO, "cannot make a pipe: %m");
    AUTO_CLOSE int reading = ends[0];
    AUTO_CLOSE int writing = ends[1];
    AUTO_FREE char *job = xasprintf("%" PRId64, id);
    AUTO_FREE char *count = xasprintf("%d", LINES_KEPT);
    pid_t pid = spawn(&(struct spawn){
        .argv = (const char *const[]){ client, "logs", "--follow", "--tail", count, job, NULL },
        .env = environ,
        .fds = { -1, writing, writing },
        .n_fds = 3 });
    if (pid < 0)
        return error_set(err, EIO, "cannot run %s: %s", client, strerror(-pid));
    fcntl(reading, F_SETFL, O_NONBLOCK);
    *tail = (struct tail){ .reader = pid, .fd = take_fd(&reading) };
    return 0;
}

static void end_reader(struct tail *tail)
{
    drop_fd(&tail->fd);
    if (tail->reader && process_kill(tail->reader, SIGKILL) == 0)
        TEMP_FAILURE_RETRY(waitpid(tail->reader, NULL, 0));
    tail->reader = 0;
}

static void add_byte(struct tail *tail, char byte)
{
    struct strbuf *line = &tail->unfinished;
    if (tail->returned && byte != '\n' && byte != '\r') /* as progress bars redraw themselves */
        strbuf_free(line);
    tail->returned = byte == '\r';
    if (byte == '\t')
        strbuf_printf(line, "%*s", TAB_WIDTH - (int)(line->length % TAB_WIDTH), "");
    else if (!byte)
        strbuf_puts(line, "\\x00");
    else if (byte != '\n' && byte != '\r')
        strbuf_add(line, &byte, 1);
    if (byte == '\n' || line->length >= LINE_MAX_BYTES)
        strv_add_owned(&tail->lines, strbuf_take(line));
}

static void forget_old_lines(struct tail *tail)
{
    struct strv kept = { 0 };
    for (size_t i = tail->lines.count - LINES_KEPT; i < tail->lines.count; i++)
        strv_add(&kept, tail->lines.items[i]);
    strv_free(&tail->lines);
    tail->lines = kept;
}

void tail_read(struct tail *tail)
{
    char chunk[CHUNK_BYTES];
    ssize_t got = tail->fd < 0 ? -1 : read(tail->fd, chunk, sizeof chunk);
    if (got == 0)
        end_reader(tail);
    for (ssize_t i = 0; i < got; i++)
        add_byte(tail, chunk[i]);
    if (tail->lines.count > LINES_KEPT)
        forget_old_lines(tail);
}

void tail_lines(const struct tail *tail, struct strv *out)
{
    strv_add_all(out, (const char *const *)tail->lines.items);
    if (tail->unfinished.length)
        strv_add(out, tail->unfinished.data);
}

void tail_close(struct tail *tail)
{
    end_reader(tail);
    strv_free(&tail->lines);
    strbuf_free(&tail->unfinished);
    *tail = TAIL_CLOSED;
}
