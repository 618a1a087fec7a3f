#include "host/shim/output.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/os/file.h"
#include "base/text/escape.h"
#include "base/text/units.h"
#include "host/exec/let_user.h"

enum { CHUNK_BYTES = 65536, TAIL_BYTES = 2048, NO_SPACE_LEFT = -1, FLUSH_AFTER_MS = 10000 };

/* To a log whose name they know; they cannot list the others. */
static int let_user_reach(const char *log)
{
    AUTO_FREE char *folder = xstrdup(log);
    for (char *slash; (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        if (chmod(folder, 0711) < 0)
            return -1;
    }
    return 0;
}

int output_open(struct output *output, const struct launch *launch, struct error *err)
{
    uid_t user = launch->owner ? launch->owner->uid : geteuid();
    if (make_parent_folders(launch->log, 0700, err) < 0)
        return error_result(err);
    output->log = open(launch->log, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    int ends[2];
    /* The pipe must be the user's, or the job could not open /dev/stdout. */
    if (output->log < 0 || pipe2(ends, O_CLOEXEC) < 0 ||
        (user != geteuid() &&
         (let_user_reach(launch->log) < 0 || let_user(output->log, user, R_OK) < 0 ||
          fchown(ends[1], user, (gid_t)-1) < 0)))
        return error_set(err, EIO, "cannot open its log %s: %m", launch->log);
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    output->pipe = ends[0];
    output->path = launch->log;
    output->foreign = user != geteuid();
    output->space = log_space_open(user, launch->log_space);
    return ends[1];
}

static const char *describe_cause(int cause)
{
    return cause == NO_SPACE_LEFT
               ? "your running jobs' logs reached your log_space under `limits`; use -o FILE"
               : strerror(cause);
}

static void own_up(struct output *output)
{
    if (!output->dropped)
        return;
    AUTO_FREE char *note =
        xasprintf("\n[tessel: %" PRId64 " bytes of output are missing here: %s]\n", output->dropped,
                  describe_cause(output->drop_cause));
    if (fd_write_all(output->log, note, strlen(note)) == 0)
        output->dropped = 0;
}

/* Root could fill the disk to its last block, and the database is on it too. */
static bool disk_has_room(struct output *output, size_t size)
{
    struct statvfs disk;
    output->unchecked -= (int64_t)size;
    if (!output->foreign || output->unchecked >= 0 || fstatvfs(output->log, &disk) < 0)
        return true;
    bool room = disk.f_bavail >= MIN(disk.f_blocks / 20, (uint64_t)GIB / MAX(disk.f_frsize, 1));
    output->unchecked = room ? MIB : 0;
    return room;
}

static void write_out(struct output *output, const char *data, size_t size)
{
    if (!disk_has_room(output, size)) {
        output->drop_cause = ENOSPC;
        output->dropped += (int64_t)size;
        return;
    }
    if (size || output->dropped)
        output->flush_at = output->flush_at ?: clock_steady_ms() + FLUSH_AFTER_MS;
    own_up(output);
    while (size && !output->dropped) {
        ssize_t wrote = write(output->log, data, size);
        if (wrote < 0) {
            output->drop_cause = errno;
            break;
        }
        data += wrote;
        size -= (size_t)wrote;
    }
    output->dropped += (int64_t)size;
}

static void write_tail(struct output *output)
{
    write_out(output, output->tail.data, output->tail.length);
    strbuf_free(&output->tail);
}

static void store(struct output *output, const char *data, size_t size)
{
    size_t allowed = log_space_take(&output->space, size);
    if (allowed) {
        write_tail(output);
        write_out(output, data, allowed);
    }
    if (allowed == size)
        return;
    strbuf_add(&output->tail, data + allowed, size - allowed);
    size_t excess = output->tail.length - MIN(output->tail.length, TAIL_BYTES);
    strbuf_consume(&output->tail, excess);
    output->dropped += (int64_t)excess;
    output->drop_cause = NO_SPACE_LEFT;
}

bool output_pump(struct output *output)
{
    char chunk[CHUNK_BYTES];
    ssize_t got = read(output->pipe, chunk, sizeof chunk);
    if (got > 0)
        store(output, chunk, (size_t)got);
    else if (got == 0)
        drop_fd(&output->pipe);
    return got > 0;
}

static void flush(struct output *output)
{
    if (fdatasync(output->log) < 0 && errno != EINVAL) {
        output->drop_cause = errno;
        log_line("cannot get a job's output to the disk: %m");
    }
    if (output->path)
        sync_parent_folders(TAKE(output->path));
    output->flush_at = 0;
}

void output_pump_until(struct output *output, int other)
{
    for (;;) {
        struct pollfd fds[] = { { output->pipe, POLLIN, 0 }, { other, POLLIN, 0 } };
        poll(fds, COUNT_OF(fds), output->flush_at ? clock_timeout_until(output->flush_at) : -1);
        if (fds[1].revents)
            return;
        if (fds[0].revents)
            output_pump(output);
        if (output->flush_at && clock_steady_ms() >= output->flush_at)
            flush(output);
    }
}

int output_waiting(const struct output *output)
{
    int waiting = 0;
    if (output->pipe >= 0)
        ioctl(output->pipe, FIONREAD, &waiting);
    return waiting;
}

void output_say(struct output *output, const char *text)
{
    AUTO_FREE char *safe = escape_text(text);
    AUTO_FREE char *line = xasprintf("%s\n", safe);
    if (output->pipe >= 0)
        output_pump(output);
    if (output->log >= 0)
        write_out(output, line, strlen(line));
}

void output_close(struct output *output)
{
    /* Only what is there now: the job may have passed the pipe to some process outside it. */
    for (int waiting = output_waiting(output); waiting > 0 && output_pump(output);
         waiting -= CHUNK_BYTES)
        continue;
    write_tail(output);
    log_space_close(&output->space);
    if (output->flush_at)
        flush(output);
    if (output->dropped)
        log_line("the last %" PRId64 " bytes of a job's output are missing: %s", output->dropped,
                 describe_cause(output->drop_cause));
    drop_fd(&output->pipe);
    drop_fd(&output->log);
}
